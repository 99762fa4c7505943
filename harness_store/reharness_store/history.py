"""Queries over all that a harness's runs have measured, outside promotions."""

from collections.abc import Iterator, Sequence

from sqlmodel import Session, col, func, select

from reharness_store.results import ResultRow
from reharness_store.revisions import RevisionRow
from reharness_store.runs import RunRow


def all_revisions(session: Session, harness: str) -> Sequence[RevisionRow]:
    """List a harness's revisions, oldest first."""
    query = select(RevisionRow).where(RevisionRow.harness == harness)
    return session.exec(query.order_by(col(RevisionRow.created))).all()


def mean_scores(session: Session, harness: str) -> Iterator[tuple[str, str, str, str, float]]:
    """Yield the manifest's hash, the revision, the split, the case and its mean score, for each case of each run."""
    runs = select(RunRow.id, col(RunRow.setup)["manifest_hash"].as_string())
    manifests = dict(session.exec(runs.where(RunRow.harness == harness, RunRow.kind != "promotion")).all())
    keys = ResultRow.run, ResultRow.revision, ResultRow.split, ResultRow.case
    scores = select(*keys, func.avg(ResultRow.score)).where(ResultRow.harness == harness).group_by(*keys)  # type: ignore[call-overload]
    for run, revision, split, case, score in session.exec(scores):
        if run in manifests:
            yield manifests[run], revision, split, case, score


def breached_splits(session: Session, harness: str) -> Sequence[tuple[str, str]]:
    """List each revision and split with a breach, in promotions too."""
    query = select(ResultRow.revision, ResultRow.split).where(ResultRow.harness == harness, ResultRow.breaches > 0)
    return session.exec(query.distinct()).all()


def latest_feedback_traces(session: Session, harness: str, revision: str) -> dict[str, str]:
    """Map each feedback case to the id of the revision's latest trace of it."""
    query = select(ResultRow.case, ResultRow.trace).join(RunRow, col(RunRow.id) == ResultRow.run)
    query = query.where(ResultRow.harness == harness, ResultRow.revision == revision, ResultRow.split == "feedback")
    return dict(session.exec(query.where(RunRow.kind != "promotion").order_by(col(RunRow.created))).all())
