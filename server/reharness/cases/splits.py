"""Which split each case is in. A question can become more exposed, and never less."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from sqlmodel import Session

from reharness.app import App
from reharness.cases.model import SPLITS, Case, Split, identity_of
from reharness.errors import ReharnessError
from reharness.harness import Harness
from reharness.hashing import digest
from reharness.jsonvalues import strings_in
from reharness_store import audit
from reharness_store import cases as store
from reharness_store.cases import CaseRow
from reharness_store.harnesses import HarnessRow

# Half is held out, because a verdict needs more cases than a diagnosis does.
SHARES: dict[Split, float] = {"feedback": 0.25, "selection": 0.25, "heldout": 0.5}
TELLING_LENGTH = 12


def load_cases(app: App, harness: Harness, split: Split) -> list[Case]:
    with app.store.read() as session:
        return [case_of(row) for row in store.active_cases(session, harness.name, split)]


def require_cases(app: App, harness: Harness, *splits: str) -> None:
    with app.store.read() as session:
        counts = store.count_cases(session, harness.name)
    if missing := [split for split in splits if not counts.get(split)]:
        raise ReharnessError(f"`{harness.name}` has no {missing[0]} cases. The operator adds them to its case file.")


def case_of(row: CaseRow) -> Case:
    return Case.model_validate({**row.body, "split": row.split})


def store_file_cases(session: Session, harness: str, cases: Sequence[Case]) -> str:
    """Bring the store in step with the case file, and return the new hash of the cases."""
    _place(session, harness, cases, "file")
    return _hash(session, harness)


def add_cases(app: App, harness: Harness, cases: Sequence[Case], origin: Literal["client", "operator"]) -> list[Case]:
    with app.store.write() as session:
        if origin == "client":
            added = [_add_for_client(session, harness.name, case) for case in cases]
        else:
            added = _place(session, harness.name, cases, origin)
        session.get_one(HarnessRow, harness.name).cases_hash = _hash(session, harness.name)
        audit.record(session, app.caller.name, "cases_added", harness.name, count=len(cases))
        return [case_of(row) for row in added]


def expose(app: App, harness: Harness, identities: Iterable[str]) -> None:
    """Note that a client has seen these questions. Their hidden twins, now or later, are retired."""
    with app.store.write() as session:
        store.mark_seen(session, harness.name, identities)


def _hash(session: Session, harness: str) -> str:
    """Retiring a case leaves it as it is, or a request going stale would tell a client that it had hit a hidden one."""
    return digest(store.keys_and_splits(session, harness))


def _add_for_client(session: Session, harness: str, case: Case) -> CaseRow:
    """It replaces the client's earlier version, and never shares a row with the owner's, which may be hidden."""
    key, identity = f"{case.key()}-client", case.identity()
    store.mark_seen(session, harness, [identity])
    for row in store.cases_asking(session, harness, identity):
        if row.origin == "client" and row.body["id"] == case.id:
            row.removed = row.key != key
    place = {"identity": identity, "split": "feedback", "origin": "client"}
    return session.get(CaseRow, (harness, key)) or _new_row(
        session, case, harness=harness, key=key, position=store.count_rows(session, harness), **place
    )


def _place(session: Session, harness: str, cases: Sequence[Case], origin: str) -> list[CaseRow]:
    rows, seen = {row.key: row for row in store.all_cases(session, harness)}, store.seen_identities(session, harness)
    keys, identities = [case.key() for case in cases], [case.identity() for case in cases]
    splits = _assign(rows.values(), cases, identities, seen)
    wordings = _wordings(dict(zip(identities, cases, strict=True)))
    for case, key, identity in zip(cases, keys, identities, strict=True):
        if key not in rows:
            place = {"identity": identity, "split": splits[identity], "origin": origin, "position": len(rows)}
            rows[key] = _new_row(session, case, harness=harness, key=key, wording=wordings[identity], **place)
        elif rows[key].removed:
            rows[key].removed, rows[key].origin = False, origin
    given = set(keys)
    for row in rows.values():
        if row.origin != "client":
            row.split = splits[row.identity]
            row.retired = row.split != "feedback" and (row.identity in seen or row.wording in seen)
        if row.origin == origin == "file":
            row.removed = row.key not in given
    return [rows[key] for key in keys]


def _wordings(cases: dict[str, Case]) -> dict[str, str]:
    """A trace holds a message without the fields around it or the turns after it. So a case is also known by the
    longest text of its input that no other case has."""
    texts = {name: {t for t in strings_in(case.input) if len(t) >= TELLING_LENGTH} for name, case in cases.items()}
    uses = Counter(text for own in texts.values() for text in own)
    telling = {name: max(sorted(t for t in own if uses[t] == 1), key=len, default="") for name, own in texts.items()}
    return {name: text and identity_of(text, []) for name, text in telling.items()}


def _new_row(session: Session, case: Case, **columns: Any) -> CaseRow:
    row = CaseRow(body=case.model_dump(exclude={"split"}, exclude_defaults=True), **columns)
    session.add(row)
    return row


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
