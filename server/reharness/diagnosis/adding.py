"""The `add_case` operation."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from reharness.app import App
from reharness.core.arguments import HarnessName
from reharness.core.case import Case, ExpectedEffect
from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.core.jsonvalues import parsed
from reharness.diagnosis.visibility import TraceId, open_trace, reveal
from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import add_cases, case_of
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.trees import protection_of
from reharness.traces.conversations import NO_INPUT, amended, case_from, check_case, in_order
from reharness.traces.recording import load_traces
from reharness_store import traces as store
from reharness_store.cases import all_cases

MAX_CASE_CHARACTERS = 100_000


class AddedCase(BaseModel):
    case: str
    split: Literal["feedback"] = "feedback"
    turns: int = Field(description="What the customer says after the input")
    next_step: str = "Call run_evaluation to measure it with the other feedback cases."


def add_case(
    app: App,
    harness: HarnessName,
    expected: Annotated[Any, Field(description="The right answer, in the form that the scorer reads")] = None,
    trace: Annotated[TraceId | None, Field(description="The trace whose input the case asks")] = None,
    input: Annotated[Any, Field(description="The agent's input, in place of `trace`: text or any JSON")] = None,
    evidence: Annotated[
        list[Annotated[str, Field(max_length=4000)]] | None,
        Field(description="Texts that the answer needs, for diagnose to follow", max_length=20),
    ] = None,
    effects: Annotated[list[ExpectedEffect] | None, Field(description="Exactly these; [] for none")] = None,
    forbidden_effects: list[ExpectedEffect] | None = None,
    goal: Annotated[str | None, Field(description="What a simulated user is after, in place of turns")] = None,
    rubric: Annotated[list[str] | None, Field(description="Statements that the judge must find true")] = None,
) -> AddedCase:
    """Add a feedback case, from a trace or from an input, so that a failure is measured from now on.

    A run's trace brings its whole case, an imported one the customer's turns and its tools' answers, unmasked. Say
    what should happen with `expected`, the effects or a rubric. A promotion that awaits approval becomes stale.
    """
    if (trace is None) == (input is None):
        raise ReharnessError("Call add_case with either `trace` or `input`.")
    checks = {"expected": expected, "effects": effects, "forbidden_effects": forbidden_effects, "rubric": rubric}
    given = {
        name: value
        for name, value in {**checks, "goal": goal, "evidence": evidence or None}.items()
        if value is not None
    }
    if len(str([input, given])) > MAX_CASE_CHARACTERS:
        raise ReharnessError(f"The case is over the limit of {MAX_CASE_CHARACTERS:,} characters.")
    target = sync_harness(app, harness, "propose")
    input = _as_in_other_cases(app, target, "input", input)
    given |= {} if expected is None else {"expected": _as_in_other_cases(app, target, "expected", expected)}
    case = Case(id="", input=input) if trace is None else _case_up_to(app, target, trace)
    # Named after the trace, since a hash of its text would let a guess at a masked value be checked.
    name = f"added-{trace or digest(input if goal is None else [input, goal])[:12]}"
    case = amended(case, given | {"id": name, "split": None, "must_pass": False})
    check_case(case, target, [effect.call for effect in protection_of(app, target).effects])
    add_cases(app, target, [case], "client")
    return AddedCase(case=case.id, turns=len(case.turns))


def _as_in_other_cases(app: App, harness: Harness, field: str, value: Any) -> Any:
    """Decode an object that a client sent as text, where the owner's cases hold objects there and never text."""
    if not isinstance(value, str) or not isinstance(decoded := parsed(value), dict | list):
        return value
    with app.store.read() as session:
        rows = all_cases(session, harness.name)
    kinds = {type(row.body.get(field)) for row in rows if not row.removed and row.origin != "client"}
    return decoded if type(decoded) in kinds and str not in kinds else value


def _case_up_to(app: App, harness: Harness, trace_id: str) -> Case:
    """Find the case that a run's trace came from, or else make one of the conversation up to this trace."""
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
