"""Which split each case is in. A question can become more exposed, and never less, under any harness's name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from sqlmodel import Session

from reharness.app import App
from reharness.core.case import SPLITS, Case, Split, identity_of, identity_of_actions
from reharness.core.harness import Harness
from reharness.core.hashing import digest
from reharness.core.jsonvalues import strings_in
from reharness.errors import ReharnessError
from reharness_store import audit
from reharness_store import cases as store
from reharness_store.cases import CaseRow
from reharness_store.harnesses import HarnessRow

ENOUGH_HELD_OUT = 100  # to show a gain of 10 points
TELLING_LENGTH = 12


def load_cases(app: App, harness: Harness, split: Split) -> list[Case]:
    with app.store.read() as session:
        return [case_of(row) for row in store.active_cases(session, harness.name, split)]


def load_retired(app: App, harness: Harness) -> list[Case]:
    """Load the hidden cases that no longer count in a score, because their question has been exposed."""
    with app.store.read() as session:
        return [case_of(row) for row in store.retired_cases(session, harness.name)]


def require_cases(app: App, harness: Harness, *splits: str) -> None:
    with app.store.read() as session:
        counts = store.count_cases(session, harness.name)
    if missing := [split for split in splits if not counts.get(split)]:
        raise ReharnessError(f"`{harness.name}` has no {missing[0]} cases. The operator adds them to its case file.")


def case_of(row: CaseRow) -> Case:
    return Case.model_validate({**row.body, "split": row.split})


def owners_cases(session: Session, harness: str, new: Sequence[Case] = ()) -> list[Case]:
    """Load every case that the owner ever gave, and add `new` ones, each with the split that it has or would get."""
    rows = [row for row in store.all_cases(session, harness) if row.origin != "client"]
    identities = [case.identity() for case in new]
    splits, known = _assign(session, rows, new, identities), {row.key for row in rows}
    bodies = [(row.body, row.identity) for row in rows]
    bodies += [
        (case.body(), identity) for case, identity in zip(new, identities, strict=True) if case.key() not in known
    ]
    return [Case.model_validate({**body, "split": splits[identity]}) for body, identity in bodies]


def store_file_cases(session: Session, harness: str, cases: Sequence[Case]) -> str:
    """Bring the store in step with the case file, and return the new hash of the cases."""
    _place(session, harness, cases, "file")
    return _hash(session, harness)


def add_cases(app: App, harness: Harness, cases: Sequence[Case], origin: Literal["client", "operator"]) -> list[Case]:
    """Store cases from outside the case file, and return each with the split that it was given."""
    with app.store.write() as session:
        if origin == "client":
            splits = ["feedback"] * len(cases)
            for case in cases:
                _add_for_client(session, harness.name, case)
        else:
            splits = _place(session, harness.name, cases, origin)
            session.get_one(HarnessRow, harness.name).fingerprint = ""  # its files may hold the new questions
        session.get_one(HarnessRow, harness.name).cases_hash = _hash(session, harness.name)
        audit.record(session, app.caller.name, "cases_added", harness.name, count=len(cases))
    return [case.model_copy(update={"split": split}) for case, split in zip(cases, splits, strict=True)]


def expose(app: App, harness: Harness, identities: Iterable[str]) -> None:
    """Note that a client has seen these questions. Their hidden twins, now or later, are retired."""
    with app.store.write() as session:
        store.mark_seen(session, harness.name, identities)


def _hash(session: Session, harness: str) -> str:
    """Hash the cases and their splits. Retiring one changes nothing, or staleness would tell a client of it."""
    return digest(store.keys_and_splits(session, harness))


def _add_for_client(session: Session, harness: str, case: Case) -> None:
    """Store a client's case in place of its earlier version, apart from the owner's cases.

    It exposes nothing: the client wrote the question itself, and must not choose which hidden cases count.
    """
    key, identity = f"{case.key()}-client", case.identity()
    for row in store.cases_asking(session, harness, identity):
        if row.origin == "client" and row.body["id"] == case.id:
            row.removed = row.key != key
    if not session.get(CaseRow, (harness, key)):
        place: dict[str, Any] = {
            "identity": identity,
            "split": "feedback",
            "position": store.count_rows(session, harness),
        }
        session.add(CaseRow(harness=harness, key=key, origin="client", body=case.body(), **place))


def _place(session: Session, harness: str, cases: Sequence[Case], origin: str) -> list[str]:
    """Store the owner's cases, and return the split of each."""
    rows = store.all_cases(session, harness)
    identities = [case.identity() for case in cases]
    by_key = {case.key(): (case, identity) for case, identity in zip(cases, identities, strict=True)}
    splits = _assign(session, rows, cases, identities)
    for row in rows:
        if row.origin != "client":
            row.split = splits[row.identity]
        if by_key.pop(row.key, None):
            if row.removed:
                row.removed, row.origin = False, origin
        elif row.origin == origin == "file":
            row.removed = True
    wordings = _wordings(dict(zip(identities, cases, strict=True)))
    new_rows = []
    for position, (key, (case, identity)) in enumerate(by_key.items(), len(rows)):
        place = {"identity": identity, "wording": wordings[identity], "split": splits[identity], "position": position}
        new_rows.append({"harness": harness, "key": key, "origin": origin, "body": case.body(), **place})
    store.insert_cases(session, new_rows)
    return [splits[identity] for identity in identities]


def _wordings(cases: dict[str, Case]) -> dict[str, str]:
    """Identify each case by the longest text of its input that no other case has.

    A trace holds a message without the fields around it or the turns after it. A case with no such text, as when
    the simulated user begins, is identified by its reference calls.
    """
    texts = {name: {t for t in strings_in(case.input) if len(t) >= TELLING_LENGTH} for name, case in cases.items()}
    uses = Counter(text for own in texts.values() for text in own)
    telling = {name: max(sorted(t for t in own if uses[t] == 1), key=len, default="") for name, own in texts.items()}
    return {
        name: identity_of(text, []) if text else identity_of_actions(cases[name].reference_calls)
        for name, text in telling.items()
    }


def _assign(session: Session, rows: Iterable[CaseRow], cases: Sequence[Case], identities: list[str]) -> dict[str, str]:
    """Give each question the most exposed split that it ever had here, or else the one that it has elsewhere.

    New ones fill the split that is furthest behind.
    """
    given = [(row.identity, row.split) for row in rows if row.origin != "client"]
    given += [(identity, case.split) for identity, case in zip(identities, cases, strict=True) if case.split]
    splits = _most_exposed(given)
    splits |= _most_exposed(list(store.exposures(session, set(identities) - splits.keys())))
    sizes, shares = Counter(splits.values()), _shares(len(splits.keys() | identities))
    for identity in sorted(set(identities) - splits.keys()):  # by hash, so a file's order cannot bias a split
        splits[identity] = min(SPLITS, key=lambda split: sizes[split] / shares[split])
        sizes[splits[identity]] += 1
    return splits


def _shares(questions: int) -> dict[Split, float]:
    """Hold out half, and more of a small set, because a verdict needs more cases than a diagnosis does."""
    heldout = max(0.5, min(0.6, ENOUGH_HELD_OUT / max(1, questions)))
    return {"feedback": (1 - heldout) / 2, "selection": (1 - heldout) / 2, "heldout": heldout}


def _most_exposed(given: Sequence[tuple[str, str]]) -> dict[str, str]:
    return {identity: split for split in reversed(SPLITS) for identity, named in given if named == split}
