"""Which split each case is in. A question can become more exposed, and never less."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from sqlmodel import Session

from reharness.app import App
from reharness.cases.model import SPLITS, Case, Split
from reharness.errors import ReharnessError
from reharness.harness import Harness
from reharness.hashing import digest
from reharness_store import audit
from reharness_store.cases import CaseRow, active_cases, all_cases, count_cases, mark_seen, seen_identities
from reharness_store.harnesses import HarnessRow

# Half is held out, because a verdict needs more cases than a diagnosis does.
SHARES: dict[Split, float] = {"feedback": 0.25, "selection": 0.25, "heldout": 0.5}


def load_cases(app: App, harness: Harness, split: Split) -> list[Case]:
    with app.store.read() as session:
        return [case_of(row) for row in active_cases(session, harness.name, split)]


def require_cases(app: App, harness: Harness, *splits: str) -> None:
    with app.store.read() as session:
        counts = count_cases(session, harness.name)
    if missing := [split for split in splits if not counts.get(split)]:
        raise ReharnessError(f"`{harness.name}` has no {missing[0]} cases. The operator adds them to its case file.")


def case_of(row: CaseRow) -> Case:
    return Case.model_validate({**row.body, "split": row.split})


def store_file_cases(session: Session, harness: str, cases: Sequence[Case]) -> str:
    """Bring the store in step with the case file, and return the new hash of the cases."""
    rows = {row.key: row for row in all_cases(session, harness)}
    for row in rows.values():
        row.removed = row.origin == "file"
    _place(session, harness, rows, cases, "file")
    return _retire_and_hash(session, harness, rows.values())


def add_cases(app: App, harness: Harness, cases: Sequence[Case], origin: Literal["client", "operator"]) -> list[Case]:
    with app.store.write() as session:
        rows = {row.key: row for row in all_cases(session, harness.name)}
        if origin == "client":
            mark_seen(session, harness.name, {case.identity() for case in cases})
        added = _place(session, harness.name, rows, cases, origin)
        session.get_one(HarnessRow, harness.name).cases_hash = _retire_and_hash(session, harness.name, rows.values())
        audit.record(session, app.caller.name, "cases_added", harness.name, count=len(cases))
        return [case_of(row) for row in added]


def expose(app: App, harness: Harness, identities: Iterable[str]) -> None:
    """Note that a client has seen these questions. Their hidden twins, now or later, are retired."""
    with app.store.write() as session:
        if mark_seen(session, harness.name, set(identities)):
            rows = all_cases(session, harness.name)
            session.get_one(HarnessRow, harness.name).cases_hash = _retire_and_hash(session, harness.name, rows)


def _place(
    session: Session, harness: str, rows: dict[str, CaseRow], cases: Sequence[Case], origin: str
) -> list[CaseRow]:
    identities = [case.identity() for case in cases]
    if origin == "client":
        splits = dict.fromkeys(identities, "feedback")
    else:
        splits = _assign(rows.values(), cases, identities, seen_identities(session, harness))
        for row in rows.values():
            if row.origin != "client":
                row.split = splits[row.identity]
    placed = []
    for case, identity in zip(cases, identities, strict=True):
        # A client's case never shares a row with the owner's, which may be hidden.
        key = case.key() + ("-client" if origin == "client" else "")
        if key not in rows:
            body = case.model_dump(exclude={"split"}, exclude_defaults=True)
            place = {"split": splits[identity], "origin": origin, "position": len(rows)}
            rows[key] = CaseRow(harness=harness, key=key, identity=identity, body=body, **place)
            session.add(rows[key])
        elif rows[key].removed:
            rows[key].removed, rows[key].origin = False, origin
        placed.append(rows[key])
    return placed


def _assign(rows: Iterable[CaseRow], cases: Sequence[Case], identities: list[str], seen: set[str]) -> dict[str, str]:
    """The most exposed split that each question was ever given. New ones fill the split that is furthest behind."""
    given: list[tuple[str, str | None]] = [(row.identity, row.split) for row in rows if row.origin != "client"]
    given += zip(identities, (case.split for case in cases), strict=True)
    splits: dict[str, str] = {}
    for split in SPLITS:
        splits |= {identity: split for identity, named in given if named == split and identity not in splits}
    sizes = Counter(splits.values())
    for identity in sorted(set(identities) - splits.keys()):  # by hash, so a file's order cannot bias a split
        behind = min(SPLITS, key=lambda split: sizes[split] / SHARES[split])
        splits[identity] = "feedback" if identity in seen else behind
        sizes[splits[identity]] += 1
    return splits


def _retire_and_hash(session: Session, harness: str, rows: Iterable[CaseRow]) -> str:
    seen, active = seen_identities(session, harness), []
    for row in rows:
        row.retired = row.split != "feedback" and row.identity in seen
        if not (row.removed or row.retired):
            active.append((row.key, row.split))
    return digest(sorted(active))
