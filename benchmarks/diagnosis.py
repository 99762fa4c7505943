"""How well `diagnose` names causes, on HotpotQA, MuSiQue or 2Wiki files.

planted: traces are built from the questions' real paragraphs, each with one known fault. No model runs.
real: the summarising QA harness runs on a model, and each failure's final call is replayed with more text.

The planted faults take 20 forms, such as a summary that leaves the evidence out or a tool result dropped from the
history. The real failures are scored by exact match. MuSiQue's questions are from its training split.
"""

import argparse
import json
import random
import tempfile
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import anyio

from reharness.app import App
from reharness.core.trace import Message, Step, ToolCall, Trace
from reharness.diagnosis.replaying import MessageEdit, replay_step
from reharness.errors import ReharnessError
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.registry import register
from reharness.onboarding.templates.qa import write_qa_harness
from reharness.onboarding.templates.questions import QaExample, read_questions
from reharness.traces.causes import cause_of
from reharness.traces.recording import load_trace
from reharness_store.traces import find_entries

WRONG = "Somewhere else entirely"


def plant(question: QaExample, chance: random.Random) -> Iterator[tuple[str, str, Trace]]:
    """The cause, how it was planted, and the trace."""
    case = question.case
    assert isinstance(case.expected, list)
    answer, paragraphs = str(case.expected[0]), [f"{title}: {text}" for title, text in question.paragraphs]
    gold = [text for text in paragraphs if any(piece in text for piece in case.evidence)]
    others = [text for text in paragraphs if text not in gold][:4]
    if not gold or not others or not all(any(piece in text for text in gold) for piece in case.evidence):
        return
    fetched = chance.sample(gold + others, len(gold) + len(others))
    one = next((text for text in gold if answer in text), gold[0])
    partial = [text for text in fetched if text != one]
    summary = others[0].split(". ")[0]

    def call(texts: list[str], reply: str = WRONG, truncated: bool = False) -> Step:
        prompt = Message(role="user", content="\n".join([*texts, f"Question: {case.input}"]))
        return Step(kind="llm", messages=[prompt], output=reply, truncated=truncated)

    def search(texts: list[str]) -> Step:
        return Step(kind="retrieval", input=case.input, output=list(texts))

    def after_tool(texts: list[str]) -> Step:
        step = call([])
        step.messages.append(Message(role="assistant", tool_calls=[ToolCall(id="1", name="search")]))
        step.messages.append(Message(role="tool", tool_call_id="1", content=json.dumps([{"text": t} for t in texts])))
        return step

    def trace(*steps: Step, **fields: object) -> Trace:
        known = {"input": case.input, "expected": case.expected, "evidence": case.evidence, "output": steps[-1].output}
        return Trace.model_validate(known | {"score": 0, "steps": steps} | fields)

    found, whole = search(fetched), call(fetched)
    wrapped = [textwrap.fill(text.lower(), 60) for text in fetched]
    needed = next((piece for piece in case.evidence if answer in piece), case.evidence[0])
    begun = needed[: min(30, len(needed) // 2)]
    sentence = f"{answer}, according to the passages."
    faults = {
        "not_retrieved": {
            "only distractors": trace(search(others), call(others)),
            "one hop missing": trace(search(partial), call(partial)),
            "distractors, from a tool": trace(after_tool(others)),
        },
        "evidence_lost": {
            "left out of a summary": trace(found, call(fetched, summary), call([summary])),
            "a summary cut off in another passage": trace(found, call(fetched, summary, True), call([summary])),
            "left out, no retrieval step": trace(call(fetched, summary), call([summary])),
            "one passage filtered out": trace(found, call(partial)),
            "passages cut to 30 characters": trace(found, call([text[:30] for text in fetched])),
            "tool result dropped from history": trace(after_tool(fetched), call([])),
        },
        "misread": {
            "given word for word": trace(found, whole),
            "given wrapped, in lower case": trace(found, call(wrapped)),
            "given as JSON": trace(after_tool(fetched)),
            "given, then a politeness check": trace(found, whole, call([WRONG], "Polite"), output=WRONG),
        },
        "wrong_format": {
            "in a sentence": trace(found, call(fetched, sentence)),
            "after a label": trace(found, call(fetched, f"Answer: {answer}")),
            "dropped by the parser": trace(found, call(fetched, f"**{answer}**"), output=""),
        },
        "truncated": {
            "the final reply": trace(found, call(fetched, "Let us think", truncated=True)),
            "the summary": trace(found, call(fetched, begun, truncated=True), call([begun])),
        },
        "crashed": {"after the search": trace(found, output=None, error="KeyError: 'text'")},
        "timed_out": {"in a loop": trace(found, whole, whole, output=None, error="Timed out", timed_out=True)},
    }
    yield from ((cause, how, each) for cause, ways in faults.items() for how, each in ways.items())


def planted(paths: list[Path], questions: int) -> None:
    tally: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for path in paths:
        for question in read_questions(path)[:questions]:
            for cause, how, trace in plant(question, random.Random(question.case.id)):
                bare = cause_of(trace.model_copy(update={"evidence": []}))
                marks = {
                    "all": 1,
                    "named": cause_of(trace) == cause,
                    "bare": bare == cause,
                    "unknown": bare == "unknown",
                }
                for key in ((cause, how), ("All", "")):
                    tally[key].update(marks)
    print("| Cause | Planted as | Traces | Named | Without `evidence`: named | `unknown` |\n|---|---|---|---|---|---|")
    for (cause, how), n in sorted(tally.items(), key=lambda item: item[0][0] == "All"):
        shares = " | ".join(f"{n[mark] / n['all']:.1%}" for mark in ("named", "bare", "unknown"))
        print(f"| {cause} | {how} | {n['all']:,} | {shares} |")


async def real(path: Path, model: str, questions: int, root: Path) -> None:
    app, folder = App.open(root / "home"), root / f"{path.parent.name}-{path.stem}"
    if not folder.exists():
        write_qa_harness(folder, path, model, sizes=(questions, 0, 0))
    harness = register(app, folder)
    run = await run_to_end(app, run_evaluation(app, harness.name))
    assert run.status == "finished", run.message
    with app.store.read() as session:
        failures = find_entries(session, questions, run=run.run, failed=True)

    tally: dict[str | None, Counter[str]] = defaultdict(Counter)
    for entry in failures:
        try:
            restored = (await replay_step(app, entry.id, restore_evidence=True)).new.matches_expected
        except ReharnessError as error:
            if "nothing can be restored" not in str(error):
                raise
            restored = False
        evidence = MessageEdit(message=1, old="", new="\n".join(load_trace(app, entry.id).evidence) + "\n\n")
        given = (await replay_step(app, entry.id, edits=[evidence])).new.matches_expected
        tally[entry.cause].update(all=1, restored=int(bool(restored)), given=int(bool(given)))
    print(f"\n{folder.name}: exact match {run.score:.2f}, {len(failures)} failures in {run.cases} questions\n")
    print(
        "| Cause | Failures | Share | Fixed by `restore_evidence` | Fixed by the gold evidence |\n|---|---|---|---|---|"
    )
    for cause, n in sorted(tally.items(), key=lambda item: -item[1]["all"]):
        fixes = " | ".join(f"{n[way]} ({n[way] / n['all']:.0%})" for way in ("restored", "given"))
        print(f"| {cause} | {n['all']} | {n['all'] / len(failures):.0%} | {fixes} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["planted", "real"])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--questions", type=int, default=100, help="from each file")
    parser.add_argument("--model", default="local/google/flan-t5-small")
    parser.add_argument("--keep", type=Path, help="a folder for the store, so that a second run replays the first")
    options = parser.parse_args()
    if options.mode == "planted":
        planted(options.data, options.questions)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for path in options.data:
            anyio.run(real, path, options.model, options.questions, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
