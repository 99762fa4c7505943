"""Executor calls needed to choose among the QA seed and 8 revisions of it, on real questions and a real model.

python benchmarks/racing_qa.py HOTPOTQA_FILE [--model local/google/flan-t5-small]

It races them, then evaluates each in full in the same store. The second step pays only for calls that the race
did not make, so the calls paid in both are what a full evaluation with replay pays.
"""

import argparse
import tempfile
from pathlib import Path

import anyio

from reharness.app import App
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.models import RunUsage, RunView
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.propose import propose_revision
from reharness.improve.request import compare_revisions
from reharness.onboarding.templates.qa import write_qa_harness
from reharness_policies.edits import Edit

CONTEXT = '    context = f"{first_summary}\\n{second_summary}"\n'
ANSWER = "    return ctx.llm(prompt, max_tokens=16).strip()"
# Model-written. The first three are the revisions that the paper's proposer finds most often.
REVISIONS = {
    "answer from the passages": (CONTEXT, '    context = "\\n".join(dict.fromkeys(first + second))\n'),
    "a third hop": (
        CONTEXT,
        '    third = ctx.search(f"{question} {second_summary}", PASSAGES)\n'
        '    context = f"{first_summary}\\n{second_summary}\\n{summarise(question, third, ctx)}"\n',
    ),
    "search with a draft, answer again": (
        ANSWER,
        "    draft = ctx.llm(prompt, max_tokens=16).strip()\n"
        '    found = "\\n".join(ctx.search(f"{question} {draft}", PASSAGES))\n'
        '    return ctx.llm(f"{found}\\n\\nQuestion: {question}\\nAnswer:", max_tokens=16).strip()',
    ),
    "summaries and the first passages": (
        CONTEXT,
        '    context = "\\n".join([*first, first_summary, second_summary])\n',
    ),
    "five passages a search": ("PASSAGES = 3", "PASSAGES = 5"),
    "another summary prompt": ("Summarise what the passages say about:", "Copy the facts that help to answer:"),
    "another answer prompt": ("Answer the question in a few words.", "Read the notes. Reply with a name, yes or no."),
    "second search by the summary alone": ('f"{question} {first_summary}"', "first_summary"),
}


def finish(app: App, run: str) -> tuple[RunView, RunUsage]:
    view = anyio.run(run_to_end, app, run)
    assert view.status == "finished" and view.usage, view.message
    return view, view.usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="local/google/flan-t5-small")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        app = App.open(Path(root, "home"))
        write_qa_harness(Path(root, "qa"), options.data, options.model, sizes=(1, 64, 1))
        names = {register(app, Path(root, "qa")).live_revision: "the seed"}
        for name, (old, new) in REVISIONS.items():
            proposal = propose_revision(app, "qa", name, [Edit(path="agent.py", old=old, new=new)])
            assert proposal.revision, proposal.violations
            names[proposal.revision] = name
        race, raced = finish(app, compare_revisions(app, "qa", list(names)))
        full, replayed = 0, raced.calls_paid
        print("revision | cases raced | score on all 64 | errors")
        for entrant in race.candidates or []:
            run, usage = finish(app, run_evaluation(app, "qa", entrant.revision, "selection"))
            full, replayed = full + usage.calls_without_replay, replayed + usage.calls_paid
            name = names[entrant.revision] + (" (picked)" if entrant.revision == race.best else "")
            print(f"{name} | {entrant.cases} | {run.score:.3f} | {run.errors}", flush=True)
    print("\nmethod | executor calls | share")
    for method, calls in [
        ("full evaluation, no replay", full),
        ("replay alone", replayed),
        ("race alone", raced.calls_without_replay),
        ("race and replay", raced.calls_paid),
    ]:
        print(f"{method} | {calls} | {calls / full:.1%}")


if __name__ == "__main__":
    main()
