"""Ties a production trace to the revision that it names, or else to the one that was live at its time."""

import re
from collections.abc import Sequence

from sqlmodel import Session

from reharness_store.production import live_changes
from reharness_store.revisions import revisions_starting
from reharness_store.traces import TraceIndex

ATTRIBUTE = "reharness.revision"


def named_revision(fields: object) -> str | None:
    """Read a revision's id, or its first eight or more characters, from a record's attributes or metadata."""
    value = fields.get(ATTRIBUTE) if isinstance(fields, dict) else None
    return value if isinstance(value, str) and re.fullmatch(r"[0-9a-f]{8,20}", value) else None


def tie_to_revisions(session: Session, harness: str, traces: Sequence[tuple[TraceIndex, str | None]]) -> None:
    """Set each row's revision. A trace from before the harness was registered gets none."""
    times = [entry.time for entry, named in traces if not named]
    changes = list(live_changes(session, harness, min(times))) if times else []
    known = {named: revisions_starting(session, harness, named) for named in {named for _, named in traces} if named}
    for entry, named in traces:
        if named:  # one that the store does not know is kept as it is, so that it counts for no other
            entry.revision = known[named][0].id if len(known[named]) == 1 else named
        else:
            entry.revision = next((revision for moment, revision in changes if moment <= entry.time), None)
