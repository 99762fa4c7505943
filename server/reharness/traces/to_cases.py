"""The operator's way to make a case of every imported conversation."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import JsonValue
from sqlmodel import Session

from reharness.app import App
from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.text import text_of
from reharness.core.trace import Trace
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import add_cases, expose
from reharness.harnesses.revisions.trees import protection_of
from reharness.scoring.answers import COMPARISONS
from reharness.scoring.scorers import check_scorable
from reharness.traces.causes import has_failed
from reharness.traces.conversations import NO_INPUT, amended, case_from, check_case, effects_in, goal_of, in_order
from reharness.traces.ingest import catch_up, trace_id_of
from reharness.traces.readers.answers import Fields
from reharness.traces.recording import load_traces
from reharness_store import traces as store
from reharness_store.cases import CaseRow, all_cases, seen_identities
from reharness_store.traces import TraceIndex

STEPS_AT_ONCE = 200  # a query for each trace is slow, and one for all takes their whole size in memory


@dataclass(frozen=True)
class Defaults:
    """What every case gets, unless its trace's row of answers says otherwise."""

    recorded_answers: bool = False
    recorded_effects: bool = False
    simulate_user: bool = False
    rubric: Sequence[str] = ()


def cases_from_traces(
    app: App, harness: Harness, answers: Mapping[str, Fields], **defaults: Any
) -> tuple[Counter[str], Counter[str]]:
    """Make a case of each imported conversation. Returns the cases by split, and those left out by reason.

    `answers` holds fields of cases, such as `expected`, by our trace id or the source's. They replace those of an
    earlier call. `defaults` are the fields of `Defaults`.
    """
    catch_up(app, harness.name)
    with app.store.read() as session:
        imported = {entry.id: entry for entry in store.imported_entries(session, harness.name)}
        existing = set(_rows_from_traces(session, harness.name))
    answers = _by_our_ids(answers, imported, harness.name)

    effects = [effect.call for effect in protection_of(app, harness).effects]

    wanted, made, left_out = [], [], Counter[str]()
    for entries in _conversations(imported.values()):
        is_case = any(entry.hidden or entry.id in existing for entry in entries)
        if is_case and not any(entry.id in answers for entry in entries):
            left_out["it is already a case"] += 1
        else:
            wanted.append(entries)
    for entries, traces in _with_traces(app, wanted):
        try:
            made.append((_case_of(harness, entries, traces, answers, Defaults(**defaults), effects), entries))
        except ReharnessError as error:
            left_out[str(error)] += 1
    return _save(app, harness, made), left_out


def _by_our_ids(answers: Mapping[str, Fields], imported: Container[str], harness: str) -> dict[str, Fields]:
    ids = {given: given if given in imported else trace_id_of(harness, given) for given in answers}
    if unknown := [given for given, ours in ids.items() if ours not in imported]:
        raise ReharnessError(
            f"{len(unknown)} answers name no imported trace of `{harness}`, such as {unknown[0]!r:.80}. "
            "Import those traces, or correct the ids. No case was made."
        )
    return {ids[given]: answer for given, answer in answers.items()}


def _conversations(entries: Iterable[TraceIndex]) -> Iterable[list[TraceIndex]]:
    conversations: dict[object, list[TraceIndex]] = defaultdict(list)
    for entry in sorted(entries, key=in_order):
        conversations[entry.conversation or entry.number].append(entry)
    return conversations.values()


def _with_traces(app: App, conversations: Sequence[list[TraceIndex]]) -> Iterator[tuple[list[TraceIndex], list[Trace]]]:
    """Yield each conversation with its traces, or with none if some were pruned."""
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


def _save(app: App, harness: Harness, made: Sequence[tuple[Case, list[TraceIndex]]]) -> Counter[str]:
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

    hidden, shown = list[TraceIndex](), list[TraceIndex]()
    for case, entries in zip(added, members, strict=True):
        (shown if case.split == "feedback" else hidden).extend(entries)
    with app.store.write() as session:
        store.hide(session, harness.name, hidden)
        store.set_flags(session, [entry.number for entry in shown], seen=True)
    expose(app, harness, {identity for entry in shown for identity in entry.identities.split()})
    return Counter(str(case.split) for case in added)


def _rows_from_traces(session: Session, harness: str) -> dict[str, CaseRow]:
    """Find the cases that the operator made earlier, by their first trace."""
    return {row.body["id"]: row for row in all_cases(session, harness) if row.origin == "operator" and not row.removed}


def _case_of(
    harness: Harness,
    entries: Sequence[TraceIndex],
    traces: Sequence[Trace],
    answers: Mapping[str, Fields],
    defaults: Defaults,
    effects: Sequence[str],
) -> Case:
    if not traces:
        raise ReharnessError("its traces were pruned (import them again)")
    # A case is scored on its last reply, so it ends with the last trace that has an answer.
    end = max((number for number, trace in enumerate(traces, 1) if not trace.is_subagent), default=len(traces))
    length = max((number for number, entry in enumerate(entries, 1) if entry.id in answers), default=end)
    *before, last = traces[:length]
    given = answers.get(entries[length - 1].id, {})
    fields: Fields = {"id": entries[0].id, "expected": last.expected, "rubric": list(defaults.rubric)} | given
    if defaults.recorded_effects and not any(map(has_failed, [*before, last])):
        fields.setdefault("effects", effects_in([*before, last], effects))
    if not given and last.expected is None and defaults.recorded_answers and not has_failed(last):
        fields["expected"], last = _as_expected(last.output, harness.manifest.scorer), _up_to_its_output(last)
    if (case := case_from([*before, last], harness)) is None:
        raise ReharnessError(NO_INPUT)
    if defaults.simulate_user:
        fields.setdefault("goal", goal_of(case))
    case = amended(case, fields)
    try:
        check_scorable(case, harness.manifest.scorer)
    except ReharnessError:
        raise ReharnessError("it has no expected answer that the scorer can use") from None
    check_case(case, harness, effects)
    return case


def _as_expected(output: JsonValue, scorer: str) -> JsonValue:
    """Turn a recorded output into `expected`. To a built-in scorer, a list of texts would be alternatives."""
    is_texts = isinstance(output, list) and all(isinstance(item, str) for item in output)
    return text_of(output) if output and is_texts and scorer in COMPARISONS else output


def _up_to_its_output(trace: Trace) -> Trace:
    """Cut a closing word of thanks from a transcript, since the recorded output is no answer to it."""
    replies = [number for number, step in enumerate(trace.steps, 1) if step.kind == "llm" and step.output]
    if not replies:
        return trace
    after = [step for step in trace.steps[replies[-1] :] if step.kind != "user"]
    return trace.model_copy(update={"steps": trace.steps[: replies[-1]] + after})
