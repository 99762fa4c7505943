"""What the store knows of a harness's revisions, without any held-out figure."""

from collections import defaultdict
from statistics import fmean

from reharness.app import App
from reharness.core.harness import Harness
from reharness_store.cases import count_cases
from reharness_store.history import all_revisions, breached_splits, mean_scores

AUTHOR = "training"  # of the revisions that a proposer wrote while it learnt
VISIBLE = ("selection", "feedback")  # the better evidence first
FEWEST_CASES = 8  # a race drops some revisions after fewer, and a lead on so few is luck
NOT_PROPOSED = ("owner", "baseline")  # these authors' trees never passed the policy


class History:
    """Holds a harness's revisions with their feedback and selection scores."""

    def __init__(self, app: App, harness: Harness) -> None:
        self._live = harness.live_revision
        # By revision and split, then by manifest and case: another executor or scorer makes another measurement.
        self._scores: defaultdict[tuple[str, str], dict[tuple[str, str], float]] = defaultdict(dict)
        with app.store.read() as session:
            self.revisions = {row.id: row for row in all_revisions(session, harness.name)}
            for manifest, revision, split, case, score in mean_scores(session, harness.name):
                if split in VISIBLE:
                    self._scores[revision, split][manifest, case] = score
            self._sizes = count_cases(session, harness.name)
            found = breached_splits(session, harness.name)
        self.breached = {revision for revision, split in found if split in VISIBLE}
        # No one should imitate these, and to call them bad would tell of a held-out case.
        self.unusable = {revision for revision, _ in found} - self.breached

    def is_sound(self, revision: str) -> bool:
        row = self.revisions[revision]
        return not (revision in self.breached or revision in self.unusable or row.flags or row.held)

    def paired(self, first: str, second: str) -> tuple[float, float] | None:
        """Score two revisions on the cases that both have run, in the split where they share most."""
        pairs: list[tuple[float, float]] = []
        for split in VISIBLE:
            ours, theirs = self._scores[first, split], self._scores[second, split]
            shared = ours.keys() & theirs.keys()
            if len(shared) > len(pairs) and len(shared) >= min(FEWEST_CASES, self._sizes.get(split, FEWEST_CASES)):
                pairs = [(ours[key], theirs[key]) for key in shared]
        return (fmean(pair[0] for pair in pairs), fmean(pair[1] for pair in pairs)) if pairs else None

    def parents(self) -> list[str]:
        """List the live revision, and those of its descendants that are sound and have solved something."""
        family = {self._live: None}
        for row in self.revisions.values():  # oldest first, so a parent comes before its children
            if row.parent in family and row.author not in NOT_PROPOSED:
                family[row.id] = None
        solved = {revision for (revision, _), scores in self._scores.items() if any(scores.values())}
        return [name for name in family if name == self._live or (name in solved and self.is_sound(name))]
