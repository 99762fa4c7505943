"""What a search ends with: a recommendation, never a promotion."""

from collections.abc import Mapping, Sequence

from reharness.core.case import Case
from reharness.harnesses.registry import stored_harness
from reharness.harnesses.revisions.points import points_of
from reharness.harnesses.revisions.trees import builds_on_live
from reharness.improve.scoreboard import FEWEST_CASES, Scoreboard

CLEAR_LEAD = 1.645  # standard errors. A request for promotion spends error budget, so a hint is not enough.


def recommend(scoreboard: Scoreboard, best: str | None, cases: Sequence[Case], baselines: Mapping[str, str]) -> str:
    """Advise from what has been measured, so that a spent budget is no bar. `baselines` maps names to revisions."""
    live = scoreboard.run.harness.live_revision
    advice = _against_live(scoreboard, best, cases)
    for name, baseline in baselines.items():
        gap, _, shared = scoreboard.lead(best or live, baseline, cases)
        measured = shared >= min(FEWEST_CASES, len(cases)) and not scoreboard.only_crashed(baseline, cases)
        if measured and gap <= 0 and not scoreboard.barred(baseline):
            subject = "the live revision" if best in (None, live) else f"`{best}`"
            figure = f"{abs(gap):+.2f} against {subject} on {shared} cases"
            advice = f"The fixed baseline {name} is as good: {figure}. `get_harness` shows it as `{baseline}`."
    if scoreboard.barred(live):
        advice += " The live revision has a breach of its own, which the operator must fix."
    return advice


def _against_live(scoreboard: Scoreboard, best: str | None, cases: Sequence[Case]) -> str:
    live = scoreboard.run.harness.live_revision
    if best is None or best == live:
        return "Keep what you have: the search ended with nothing better that could be promoted."
    gap, error, shared = scoreboard.lead(best, live, cases)
    if len(cases) < FEWEST_CASES and gap > 0:
        return f"Keep what you have for now: `{best}` leads, but on {shared} cases. Ask the operator to add cases."
    if shared < min(FEWEST_CASES, len(cases)) and gap >= 0:
        return f"Keep what you have until `compare_revisions` has tested `{best}`: they share only {shared} cases."
    figure = f"`{best}` scored {gap:+.2f} against the live revision on {shared} cases"
    if gap <= 0:
        return f"Keep what you have: {figure}."
    if gap <= CLEAR_LEAD * error:
        return f"Keep what you have for now: {figure}, which chance could explain."
    app = scoreboard.run.app
    harness = stored_harness(app, scoreboard.run.harness.name, "evaluate")
    if not builds_on_live(app, harness, best):
        return f"{figure}, but it builds on an older live revision. Make its edit again with `propose_revision`."
    if not scoreboard.is_vetted(best):
        return f"{figure}, but it has not run all that promotion checks. Call `compare_revisions` with it."
    advice = f"{figure}, which also served to choose it. Call `request_promotion` to test it on held-out cases."
    held = sum(not point.accepted_by for point in points_of(app, harness, best))
    return f"{advice} A person must then accept its points for review, of which it has {held}." if held else advice
