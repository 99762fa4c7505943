from reharness.cases.model import Case
from reharness.errors import RunInterrupted


class ScoringError(RunInterrupted):
    """The scorer or the judge failed. That says nothing about the revision, so it is never counted as a score."""


def failure(case: Case, what: str, detail: str, remedy: str) -> ScoringError:
    """A scorer's own words can quote the case, so they are kept for cases that a client may read."""
    if case.split == "feedback":
        return ScoringError(f"{what} on the case {case.id[:80]!r}: {detail[-600:].strip()}\n{remedy}")
    return ScoringError(f"{what} on a hidden case. {remedy}")
