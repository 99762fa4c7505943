"""Rewards for a proposer's replies, from the real policy, sandbox and gateway."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import get_args

from reharness.app import App
from reharness.core.harness import Harness
from reharness.errors import ReharnessError
from reharness.harnesses.registry import sync_harness
from reharness.harnesses.revisions.propose import propose_revision
from reharness.harnesses.revisions.trees import find_revision
from reharness.improve.parsing import Malformed, parse_reply
from reharness.improve.proposer import shown_files
from reharness.training.history import AUTHOR, VISIBLE
from reharness.training.measuring import measure
from reharness_policies.rewards import Formula, ProposalResult, reward
from reharness_store.results import has_breached


def reward_replies(
    app: App,
    harness: str,
    replies: Sequence[str | None],
    *,
    parent: str | None = None,
    formula: Formula = "gain",
    cases: int = 64,
    seed: int = 0,
) -> list[float]:
    """Reward each of a proposer's replies to a prompt about `parent`, the live revision by default.

    Pass None for a reply that was cut off. All replies are scored on the same `cases` selection cases, which `seed`
    draws; a prompt shows feedback cases only. It blocks, and spends executor calls within the harness's limits.
    A spent budget or a provider outage raises `RunInterrupted`, and is never a low reward.
    """
    if formula not in get_args(Formula) or cases < 1 or isinstance(replies, str):
        raise ReharnessError('Give a list of replies, the formula "gain", "gym" or "qa", and at least one case.')
    outcomes = judge_replies(app, harness, replies, parent, formula, cases, seed)
    return [reward(outcome, formula) for outcome in outcomes]


def judge_replies(
    app: App, harness: str, replies: Sequence[str | None], parent: str | None, formula: Formula, cases: int, seed: int
) -> list[ProposalResult]:
    app = app.acting_as(replace(app.caller, name=AUTHOR))
    opened = sync_harness(app, harness, "evaluate")
    base = find_revision(app, opened, parent).id
    submitted = {reply: _submit(app, opened, base, reply) for reply in dict.fromkeys(replies)}
    revisions = [revision for revision in submitted.values() if isinstance(revision, str)]
    if revisions and formula == "gain":
        revisions.append(base)
    measured = measure(app, opened, revisions, "selection", cases, seed) if revisions else {}
    parent_score = fmean(result.score for result in measured[base]) if base in measured else 0
    outcomes = {}
    for revision, results in measured.items():
        with app.store.read() as session:
            # Any run counts: this draw may lack the case that shows the breach.
            breached = has_breached(session, harness, revision, VISIBLE)
        score, completed = fmean(r.score for r in results), fmean(not r.error for r in results)
        valid = ProposalResult("valid", score, completed, parent_score)
        outcomes[revision] = ProposalResult("breached") if breached else valid
    return [outcomes[made] if isinstance(made, str) else made for made in map(submitted.__getitem__, replies)]


def _submit(app: App, harness: Harness, parent: str, text: str | None) -> str | ProposalResult:
    """Propose a reply's edits. Return the revision, or why there is none."""
    try:
        reply = parse_reply(text or "", shown_files(app, harness, parent), truncated=text is None)
    except Malformed:
        return ProposalResult("malformed")
    if not reply.edits:
        return parent
    proposal = propose_revision(app, harness.name, reply.rationale[:4000], reply.edits, parent=parent)
    if proposal.revision and proposal.status == "accepted" and not proposal.flags:  # flags mark copied answers
        return proposal.revision
    only_missed = {violation.rule for violation in proposal.violations} == {"does_not_apply"}
    return ProposalResult("does_not_apply" if only_missed else "rejected")
