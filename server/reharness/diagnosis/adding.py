"""The `add_case` operation."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.arguments import HarnessName
from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.core.text import text_of
from reharness.diagnosis.visibility import TraceId, open_trace, reveal
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import add_cases, case_of
from reharness.harnesses.registry import sync_harness
from reharness.scoring.scorers import check_scorable
from reharness.traces.conversations import NO_INPUT, case_from, in_order
from reharness.traces.recording import load_traces
from reharness_store import traces as store

MAX_CASE_CHARACTERS = 100_000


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
    target = sync_harness(app, harness, "propose")
    case = Case(id="", input=input) if trace is None else _case_up_to(app, target, trace)
    # Named after the trace, since a hash of its text would let a guess at a masked value be checked.
    fields = {"id": f"added-{trace or digest(input)[:12]}", "expected": expected, "evidence": evidence or case.evidence}
    case = case.model_copy(update=fields | {"split": None, "must_pass": False})
    check_scorable(case, target.manifest.scorer)
    add_cases(app, target, [case], "client")
    return AddedCase(case=case.id, turns=len(case.turns))


def _case_up_to(app: App, harness: Harness, trace_id: str) -> Case:
    """The case that a run's trace came from, or else the conversation up to the end of this trace."""
    entry, trace = open_trace(app, trace_id, "propose")
    if entry.harness != harness.name:
        raise ReharnessError(f"That trace belongs to `{entry.harness}`. Call add_case with that harness.")
    with app.store.read() as session:
        if entry.run and (row := store.case_behind(session, entry)):
            return case_of(row)
        others = store.conversation_entries(session, harness.name, [entry.conversation] if entry.conversation else [])
    earlier = reveal(app, sorted((e for e in others if not e.hidden and in_order(e) < in_order(entry)), key=in_order))
    with app.store.read() as session:
        case = case_from([*load_traces(session, earlier), trace], harness)
    if case is None:
        raise ReharnessError(f"This trace cannot be a case, as {NO_INPUT}. Call add_case with `input`.")
    return case
