"""What the store knows of a harness's revisions, without any held-out figure."""

from collections import defaultdict
from statistics import fmean

from sqlmodel import col, func, select

from reharness.app import App
from reharness.core.harness import Harness
from reharness_store.cases import count_cases
from reharness_store.results import ResultRow
from reharness_store.revisions import RevisionRow
from reharness_store.runs import RunRow

AUTHOR = "training"  # of the revisions that a proposer wrote while it learnt
VISIBLE = ("selection", "feedback")  # the better evidence first
FEWEST_CASES = 8  # a race drops some revisions after fewer, and a lead on so few is luck
NOT_PROPOSED = ("owner", "baseline")  # these authors' trees never passed the policy


class History:
    def __init__(self, app: App, harness: Harness) -> None:
        self._live = harness.live_revision
        # By revision and split, then by manifest and case: another executor or scorer makes another measurement.
        self._scores: defaultdict[tuple[str, str], dict[tuple[str, str], float]] = defaultdict(dict)
        ours, manifest = ResultRow.harness == harness.name, col(RunRow.setup)["manifest_hash"].as_string()
        revisions = select(RevisionRow).where(RevisionRow.harness == harness.name).order_by(col(RevisionRow.created))
        runs = select(RunRow.id, manifest).where(RunRow.harness == harness.name, RunRow.kind != "promotion")
        scores = select(ResultRow.run, ResultRow.revision, ResultRow.split, ResultRow.case, func.avg(ResultRow.score))  # type: ignore[call-overload]
        scores = scores.where(ours).group_by(ResultRow.run, ResultRow.revision, ResultRow.split, ResultRow.case)
        breaches = select(ResultRow.revision, ResultRow.split).where(ours, ResultRow.breaches > 0).distinct()
        with app.store.read() as session:
            self.revisions = {row.id: row for row in session.exec(revisions)}
            manifests = dict(session.exec(runs).all())
            for run, revision, split, case, score in session.exec(scores):
                if run in manifests and split in VISIBLE:
                    self._scores[revision, split][manifests[run], case] = score
            self._sizes = count_cases(session, harness.name)
            found = session.exec(breaches).all()
        self.breached = {revision for revision, split in found if split in VISIBLE}
        # No one should imitate these, and to call them bad would tell of a held-out case.
        self.unusable = {revision for revision, _ in found} - self.breached

    def is_sound(self, revision: str) -> bool:
        row = self.revisions[revision]
        return not (revision in self.breached or revision in self.unusable or row.flags or row.held)

    def paired(self, first: str, second: str) -> tuple[float, float] | None:
        """The scores of two revisions on the cases that both have run, in the split where they share most."""
        pairs: list[tuple[float, float]] = []
        for split in VISIBLE:
            ours, theirs = self._scores[first, split], self._scores[second, split]
            shared = ours.keys() & theirs.keys()
            if len(shared) > len(pairs) and len(shared) >= min(FEWEST_CASES, self._sizes.get(split, FEWEST_CASES)):
                pairs = [(ours[key], theirs[key]) for key in shared]
        return (fmean(pair[0] for pair in pairs), fmean(pair[1] for pair in pairs)) if pairs else None

    def parents(self) -> list[str]:
        """The live revision, and those of its descendants that are sound and have solved something."""
        family = {self._live: None}
        for row in self.revisions.values():  # oldest first, so a parent comes before its children
            if row.parent in family and row.author not in NOT_PROPOSED:
                family[row.id] = None
        solved = {revision for (revision, _), scores in self._scores.items() if any(scores.values())}
        return [name for name in family if name == self._live or (name in solved and self.is_sound(name))]
