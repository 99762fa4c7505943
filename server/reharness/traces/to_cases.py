"""Turning traces into cases: one for a client, or all of them for the operator."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue
from sqlmodel import Session

from reharness.app import App
from reharness.arguments import HarnessName
from reharness.cases.model import Case, ToolAnswer
from reharness.cases.splits import add_cases, case_of, expose
from reharness.diagnosis.causes import has_failed
from reharness.errors import ReharnessError
from reharness.harness import Harness
from reharness.hashing import digest
from reharness.registry import open_harness
from reharness.scoring.scorers import check_scorable
from reharness.traces.ingest import asked_in, catch_up, trace_id_of
from reharness.traces.model import Trace
from reharness.traces.readers.values import parsed
from reharness.traces.recording import load_traces
from reharness.traces.text import text_of
from reharness.traces.visibility import TraceId, open_trace, reveal
from reharness_store import traces as store
from reharness_store.cases import CaseRow, all_cases, seen_identities
from reharness_store.traces import Entry

MAX_CASE_CHARACTERS = 100_000
STEPS_AT_ONCE = 200  # a query for each trace is slow, and one for all takes their whole size in memory
NO_INPUT = "its input was not recorded"


class AddedCase(BaseModel):
    case: str
    split: Literal["feedback"] = "feedback"
    turns: int = Field(description="What the customer says after the input")
    next_step: str = "Call run_evaluation to measure it with the other feedback cases."


def add_case(
    app: App,
    harness: HarnessName,
    expected: Annotated[Any, Field(description="The right answer, in the form that the scorer reads")],
    trace: Annotated[TraceId | None, Field(description="The trace whose input the case asks")] = None,
    input: Annotated[Any, Field(description="The agent's input, in place of `trace`: text or any JSON")] = None,
    evidence: Annotated[
        list[Annotated[str, Field(max_length=4000)]] | None,
        Field(description="Texts that the answer needs, for diagnose to follow", max_length=20),
    ] = None,
) -> AddedCase:
    """Add a feedback case, from a trace or from an input, so that a failure is measured from now on.

    A run's trace brings its case's turns, scripted guards, tool answers and expected effects. An imported one
    brings the customer's turns up to and including its own, and the answers of the tools that it recorded. The stored
    input is used, not the masked text that you see. A case that you add is never a selection or held-out case, and
    it makes a promotion that awaits approval stale. It costs nothing. Next, call run_evaluation.
    """
    if (trace is None) == (input is None):
        raise ReharnessError("Call add_case with either `trace` or `input`.")
    if len(text_of([input, expected])) > MAX_CASE_CHARACTERS:
        raise ReharnessError(f"`input` and `expected` are over the limit of {MAX_CASE_CHARACTERS:,} characters.")
    target = open_harness(app, harness, "propose")
    case = Case(id="", input=input) if trace is None else _case_up_to(app, target, trace)
    # Named after the trace, since a hash of its text would let a guess at a masked value be checked.
    fields = {"id": f"added-{trace or digest(input)[:12]}", "expected": expected, "evidence": evidence or case.evidence}
    case = case.model_copy(update=fields | {"split": None, "must_pass": False})
    check_scorable(case, target.manifest.scorer)
    add_cases(app, target, [case], "client")
    return AddedCase(case=case.id, turns=len(case.turns))


def cases_from_traces(
    app: App, harness: Harness, answers: Mapping[str, JsonValue], recorded_answers: bool
) -> tuple[Counter[str], Counter[str]]:
    """Make a case of each imported conversation. Returns the cases by split, and those left out by reason.

    `answers` holds expected answers by our trace id or the source's. They replace those of an earlier call.
    """
    catch_up(app, harness.name)
    with app.store.read() as session:
        imported = {entry.id: entry for entry in store.imported_entries(session, harness.name)}
        existing = set(_rows_from_traces(session, harness.name))
    answers = _by_our_ids(answers, imported, harness.name)

    wanted, made, left_out = [], [], Counter[str]()
    for entries in _conversations(imported.values()):
        is_case = any(entry.hidden or entry.id in existing for entry in entries)
        if is_case and not any(entry.id in answers for entry in entries):
            left_out["it is already a case"] += 1
        else:
            wanted.append(entries)
    for entries, traces in _with_traces(app, wanted):
        try:
            made.append((_case_of(harness, entries, traces, answers, recorded_answers), entries))
        except ReharnessError as error:
            left_out[str(error)] += 1
    return _save(app, harness, made), left_out


def _by_our_ids(answers: Mapping[str, JsonValue], imported: Container[str], harness: str) -> dict[str, JsonValue]:
    ids = {given: given if given in imported else trace_id_of(harness, given) for given in answers}
    if unknown := [given for given, ours in ids.items() if ours not in imported]:
        raise ReharnessError(
            f"{len(unknown)} answers name no imported trace of `{harness}`, such as {unknown[0]!r:.80}. "
            "Import those traces, or correct the ids. No case was made."
        )
    return {ids[given]: answer for given, answer in answers.items()}


def _conversations(entries: Iterable[Entry]) -> Iterable[list[Entry]]:
    conversations: dict[object, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=_order):
        conversations[entry.conversation or entry.number].append(entry)
    return conversations.values()


def _with_traces(app: App, conversations: Sequence[list[Entry]]) -> Iterator[tuple[list[Entry], list[Trace]]]:
    """Each conversation with its traces, or with none if some were pruned."""
    batch, steps = [], 0
    for number, entries in enumerate(conversations, 1):
        batch.append(entries)
        steps += sum(1 + max(entry.calls, entry.spans) for entry in entries)
        if steps >= STEPS_AT_ONCE or number == len(conversations):
            with app.store.read() as session:
                kept = store.part_names(session, [entry.number for entries in batch for entry in entries])
                whole = [entries if all(entry.number in kept for entry in entries) else [] for entries in batch]
                traces = iter(load_traces(session, [entry for entries in whole for entry in entries]))
            yield from ((entries, list(islice(traces, len(read)))) for entries, read in zip(batch, whole, strict=True))
            batch, steps = [], 0


def _save(app: App, harness: Harness, made: Sequence[tuple[Case, list[Entry]]]) -> Counter[str]:
    """Add the cases, and hide the traces of those that are hidden."""
    cases, members = [], []
    # From here on, showing any of a case's traces retires the case, even if this process dies before it hides them.
    with app.store.write() as session:
        current = store.entries_by_id(session, [entry.id for _, entries in made for entry in entries])
        earlier, seen = _rows_from_traces(session, harness.name), seen_identities(session, harness.name)
        for case, entries in made:
            for row in (earlier[entry.id] for entry in entries if entry.id in earlier):
                row.removed = row.key != case.key()
            members.append([current[entry.id] for entry in entries if entry.id in current])
            store.add_identity(session, members[-1], case.identity())
            was_seen = any(current.get(entry.id, entry).seen or entry.id in seen for entry in entries)
            cases.append(case.model_copy(update={"split": "feedback"}) if was_seen else case)
    added = add_cases(app, harness, cases, "operator")

    hidden, shown = list[Entry](), list[Entry]()
    for case, entries in zip(added, members, strict=True):
        (shown if case.split == "feedback" else hidden).extend(entries)
    with app.store.write() as session:
        store.hide(session, harness.name, hidden)
        store.set_flags(session, [entry.number for entry in shown], seen=True)
    expose(app, harness, {identity for entry in shown for identity in entry.identities.split()})
    return Counter(str(case.split) for case in added)


def _rows_from_traces(session: Session, harness: str) -> dict[str, CaseRow]:
    """The cases that the operator made earlier, by their first trace."""
    return {row.body["id"]: row for row in all_cases(session, harness) if row.origin == "operator" and not row.removed}


def _case_of(
    harness: Harness,
    entries: Sequence[Entry],
    traces: Sequence[Trace],
    answers: Mapping[str, JsonValue],
    recorded_answers: bool,
) -> Case:
    if not traces:
        raise ReharnessError("its traces were pruned (import them again)")
    # A case is scored on its last reply, so it ends with the last trace that has an answer.
    length = max((number for number, entry in enumerate(entries, 1) if entry.id in answers), default=len(entries))
    *before, last = traces[:length]
    expected = answers.get(entries[length - 1].id, last.expected)
    if expected is None and recorded_answers and not has_failed(last):
        expected, last = last.output, _up_to_its_output(last)
    if (case := _case_from([*before, last], harness)) is None:
        raise ReharnessError(NO_INPUT)
    case = case.model_copy(update={"id": entries[0].id, "expected": expected})
    try:
        check_scorable(case, harness.manifest.scorer)
    except ReharnessError:
        raise ReharnessError("it has no expected answer that the scorer can use") from None
    return case


def _up_to_its_output(trace: Trace) -> Trace:
    """A transcript often ends with a word of thanks, to which the recorded output is no answer."""
    replies = [number for number, step in enumerate(trace.steps, 1) if step.kind == "llm" and step.output]
    if not replies:
        return trace
    after = [step for step in trace.steps[replies[-1] :] if step.kind != "user"]
    return trace.model_copy(update={"steps": trace.steps[: replies[-1]] + after})


def _case_up_to(app: App, harness: Harness, trace_id: str) -> Case:
    """The case that a run's trace came from, or else the conversation up to the end of this trace."""
    entry, trace = open_trace(app, trace_id, "propose")
    if entry.harness != harness.name:
        raise ReharnessError(f"That trace belongs to `{entry.harness}`. Call add_case with that harness.")
    with app.store.read() as session:
        if entry.run and (row := store.case_behind(session, entry)):
            return case_of(row)
        others = store.conversation_entries(session, harness.name, [entry.conversation] if entry.conversation else [])
    earlier = reveal(app, sorted((e for e in others if not e.hidden and _order(e) < _order(entry)), key=_order))
    with app.store.read() as session:
        case = _case_from([*load_traces(session, earlier), trace], harness)
    if case is None:
        raise ReharnessError(f"This trace cannot be a case, as {NO_INPUT}. Call add_case with `input`.")
    return case


def _case_from(traces: Sequence[Trace], harness: Harness) -> Case | None:
    """A trace holds either its own turn, or all the turns so far."""
    asked: list[JsonValue] = []
    for trace in traces:
        own: list[JsonValue] = [turn for turn in asked_in(trace) if turn is not None]
        asked += own[len(asked) :] if len(own) > len(asked) and own[: len(asked)] == asked else own
    if not asked:
        return None
    tools = [answer for trace in traces for answer in _tool_answers(trace, harness.manifest.sandbox.tools)]
    return Case(id="", input=asked[0], turns=asked[1:], evidence=traces[-1].evidence, tools=tools)


def _tool_answers(trace: Trace, listed: Sequence[str]) -> Iterator[ToolAnswer]:
    """What production's tools answered, for those that cannot run in the sandbox. A trace has only their last names."""
    names = {re.split("[:.]", call)[-1] for call in listed}
    for step in trace.steps:
        if step.kind in ("tool", "retrieval") and step.name in names and step.error is None:
            arguments = parsed(step.input)
            yield ToolAnswer(
                call=step.name, arguments=arguments if isinstance(arguments, dict) else {}, result=step.output
            )


def _order(entry: Entry) -> tuple[float, int]:
    return entry.time, entry.number
