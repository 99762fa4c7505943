"""Turns what a caller names, such as `live` or a date, into a selection of traces that it may see."""

from datetime import UTC, datetime

from reharness.app import App
from reharness.diagnosis.visibility import readable_run
from reharness.errors import ReharnessError
from reharness.harnesses.registry import stored_harness
from reharness.harnesses.revisions.trees import find_revision
from reharness.traces.issues import Selection


def select_traces(
    app: App,
    harness: str | None,
    run: str | None = None,
    revision: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Selection:
    """Check the names and resolve them. A run implies its harness."""
    owner = readable_run(app, run).harness if run else None
    stored = stored_harness(app, harness or owner or "", "read")
    if owner not in (None, stored.name):
        raise ReharnessError(f"Run {run} belongs to another harness. Call get_run to see which.")
    exact = find_revision(app, stored, revision).id if revision else None
    return Selection(stored.name, run or None, exact, _moment(since), _moment(until))


def _moment(text: str | None) -> float | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ReharnessError(f"{text!r} is not an ISO time. Write it like 2026-03-01 or 2026-03-01T14:30Z.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
