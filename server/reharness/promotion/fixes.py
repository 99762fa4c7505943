"""The cases that a request with the goal `fix` names."""

from collections.abc import Sequence

from sqlmodel import Session

from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import case_of
from reharness_store.cases import CaseRow, active_cases
from reharness_store.traces import entries_by_id


def keys_of_named(session: Session, harness: str, ids: Sequence[str]) -> list[str]:
    """Look up feedback cases by id. One that a client made up shows no bug, so it is refused."""
    rows = [row for row in active_cases(session, harness, "feedback") if row.body["id"] in ids]
    rows = [row for row in rows if row.origin != "client" or _is_from_production(session, row)]
    if missing := sorted(set(ids) - {row.body["id"] for row in rows}):
        raise ReharnessError(
            f"{missing[0]!r:.80} is neither one of the operator's feedback cases, nor a case that `add_case` made from "
            "a production trace. Name only such cases."
        )
    return sorted({case_of(row).key() for row in rows})


def _is_from_production(session: Session, row: CaseRow) -> bool:
    trace = row.body["id"].removeprefix("added-")
    entry = entries_by_id(session, [trace]).get(trace)
    return entry is not None and entry.run is None and entry.harness == row.harness
