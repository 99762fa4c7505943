"""A case's score: its answer by the manifest's scorer, and 0 unless its actions, state and rubric are right."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

from anyio import to_thread
from pydantic import JsonValue

from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.text import text_of
from reharness.core.trace import Trace
from reharness.errors import ReharnessError, RunInterrupted
from reharness.sandbox.contract import Program
from reharness.scoring.answers import COMPARISONS, matches_pattern
from reharness.scoring.effects import wrong_actions
from reharness.scoring.errors import ScoringError
from reharness.scoring.judge import judge
from reharness.scoring.numbers import as_number

if TYPE_CHECKING:
    from reharness.gateway.gateway import Gateway

__all__ = ["Score", "ScoringError", "check_scorable", "idle_score", "open_scorer"]

Score = Callable[[Case, Trace], Awaitable[float]]

FAILURES_OF_A_BROKEN_SCORER = 5
QUICK_CHARACTERS = 10_000  # a longer output, or any pattern, could hold up the event loop


@asynccontextmanager
async def open_scorer(harness: Harness, gateway: "Gateway", live: Callable[[], Program]) -> AsyncIterator[Score]:
    """Open the manifest's scorer. `live` gives the live program, beside which an owner's function runs."""
    scorer = harness.manifest.scorer
    _check_name(scorer)
    graded = failed = 0
    async with AsyncExitStack() as stack:
        grade: Score = partial(_compare, scorer)
        if scorer not in COMPARISONS and scorer != "judge":
            from reharness.scoring.function import open_function

            grade = await stack.enter_async_context(open_function(gateway.app, harness, live))

        async def score(case: Case, trace: Trace) -> float:
            nonlocal graded, failed
            try:
                check_scorable(case, scorer)  # the scorer may have changed since a client added the case
            except ReharnessError as error:
                raise ScoringError(str(error)) from None
            trace.wrong_effects = wrong_actions(case, trace.steps) or trace.wrong_state  # the trace explains its score
            if trace.wrong_effects:
                trace.expected_effects = case.reference_calls if case.effects is None else case.effects
            if trace.error is not None or trace.wrong_effects:
                return 0.0
            if case.expected is None and not case.rubric:
                return 1.0
            try:
                value = 1.0 if case.expected is None or scorer == "judge" else await grade(case, trace)
                if value and (case.rubric or scorer == "judge"):
                    value *= await judge(harness, gateway, case, trace)
            except ScoringError:
                failed += 1
                raise
            graded += 1
            return value

        yield score
    # One odd answer is that case's error. A scorer that never works must not pass for a revision that scores 0.
    if failed >= FAILURES_OF_A_BROKEN_SCORER and not graded:
        raise RunInterrupted(
            f"The scorer `{scorer}` failed on every answer, so there is no score. The traces of feedback cases, "
            "and `reharness doctor`, show why."
        )


def check_scorable(case: Case, scorer: str) -> None:
    """Refuse a case that any output would pass, or that none could."""
    _check_name(scorer)
    if case.final_state == {} or not all(statement.strip() for statement in case.rubric):
        raise ReharnessError("An empty `final_state`, or an empty line of a `rubric`, checks nothing. Fill it in.")
    if case.expected is None:
        checks_calls = case.effects is not None or case.forbidden_effects or case.required_calls
        if not (checks_calls or case.rubric or case.checks_state()):
            raise ReharnessError(
                "The case has nothing to check. Give it `expected`, `effects`, `forbidden_effects`, a `rubric`, "
                "`final_state` or `reference_calls`."
            )
        return
    if scorer not in COMPARISONS and scorer != "judge":
        return
    for answer in _accepted(case.expected, scorer):
        if not text_of(answer).strip() or (answer in ([], {}) and scorer != "exact_match"):
            raise ReharnessError("`expected` is empty, so it checks nothing. Give the right answer.")
        if scorer == "number" and (as_number(answer) is None or re.fullmatch(r"[^,.]*,[^,.]*", text_of(answer))):
            raise ReharnessError("For the scorer `number`, write `expected` like 1234.5, with no comma or unit.")
        if scorer == "json_field" and not isinstance(answer, dict):
            raise ReharnessError('For the scorer `json_field`, `expected` is an object, such as {"risk": "low"}.')
        if scorer == "regex":
            _check_pattern(answer)


def idle_score(cases: Sequence[Case]) -> float:
    """Score an agent that never acts and never answers rightly: the floor under every other score."""
    return fmean(not _asks_for_something(case) for case in cases) if cases else 0.0


def _asks_for_something(case: Case) -> bool:
    expects_action = case.effects or case.required_calls or case.final_state or case.reference_calls
    return bool(expects_action or case.rubric or case.expected is not None)


def _accepted(expected: JsonValue, scorer: str) -> list[JsonValue]:
    """List the acceptable answers. To `exact_match`, a list of anything but texts is one value."""
    if not isinstance(expected, list) or not expected:
        return [expected]
    if scorer == "exact_match" and not all(isinstance(answer, str) for answer in expected):
        return [expected]
    return expected


async def _compare(scorer: str, case: Case, trace: Trace) -> float:
    output = trace.output

    def best() -> float:
        return float(max(COMPARISONS[scorer](output, answer) for answer in _accepted(case.expected, scorer)))

    try:
        is_quick = scorer != "regex" and len(text_of(output)) < QUICK_CHARACTERS
        return best() if is_quick else await to_thread.run_sync(best)
    except TimeoutError:
        raise ScoringError("the pattern in `expected` ran out of time. Make it simpler.") from None


def _check_name(scorer: str) -> None:
    if scorer not in COMPARISONS and scorer != "judge" and not re.fullmatch(r".+\.py:\w+", scorer):
        known = ", ".join([*COMPARISONS, "judge"])
        raise ReharnessError(f'There is no scorer {scorer!r}. Use one of {known}, or "scorer.py:function".')


def _check_pattern(pattern: JsonValue) -> None:
    import regex

    try:
        if matches_pattern("", pattern):
            raise ReharnessError("The pattern in `expected` matches an empty answer, so doing nothing would pass.")
    except (regex.error, RecursionError, TimeoutError) as error:
        raise ReharnessError(f"`expected` is not a usable regular expression: {error}.") from None
