"""Ask a model for one revision, and pass it through the same policy as any other."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from anyio import to_thread
from pydantic import BaseModel

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Model
from reharness.core.text import storable, text_of
from reharness.errors import ReharnessError
from reharness.evaluation.runs.context import RunContext
from reharness.gateway.endpoint import split_name
from reharness.gateway.gateway import Gateway
from reharness.harnesses.revisions.propose import propose_revision
from reharness.harnesses.revisions.trees import find_revision, protection_of, readable_tree
from reharness.improve.parsing import Malformed, ProposerReply, parse_reply
from reharness.improve.prompt import Report, Tried, build_prompt
from reharness.improve.setting import describe_setting
from reharness_policies.edits import Edit

ATTEMPTS = 3
SOURCE_BYTES = 80_000
SERVE_CLAUDE = ("anthropic", "bedrock", "vertex_ai", "azure_ai", "openrouter")

Prompt = Callable[[], list[dict[str, Any]]]


class Draft(BaseModel):
    """What came of asking the proposer for one edit."""

    revision: str | None  # None when every attempt failed; the parent itself for "no change"
    note: str  # the rationale, or why it failed
    edits: list[Edit] = []


def editable_files(app: App, harness: Harness, revision: str) -> dict[str, bytes]:
    """Load the files in order of weight: the entry point's, what earlier edits have changed, then the smallest."""
    protection, tree = protection_of(app, harness), readable_tree(app, harness, revision)
    live, first = protection.tree, protection.analysis.entry
    paths = [p for p in tree if (p in protection.editable or p not in live) and p != harness.manifest.corpus]
    return {p: tree[p] for p in sorted(paths, key=lambda p: (p != first, tree[p] == live.get(p), len(tree[p])))}


def shown_files(app: App, harness: Harness, revision: str) -> dict[str, str]:
    """Load the editable text files that fit."""
    files, room = {}, SOURCE_BYTES
    for path, content in editable_files(app, harness, revision).items():
        if len(content) <= room:
            with suppress(UnicodeDecodeError):
                files[path] = content.decode("utf-8-sig")
                room -= len(content)
    return dict(sorted(files.items()))


def require_files(app: App, harness: Harness, revision: str) -> dict[str, str]:
    if not (files := shown_files(app, harness, revision)):
        raise ReharnessError(f"No editable file is under {SOURCE_BYTES:,} bytes. Use `propose_revision`.")
    return files


def brief(
    app: App,
    harness: Harness,
    revision: str,
    report: Report,
    tried: Sequence[Tried] = (),
    aim: str | None = None,
    terms: str = "",
    mark_cache: bool = False,
) -> list[dict[str, Any]]:
    """Write the prompt for a stored revision. `terms` say how an edit will be judged."""
    files = require_files(app, harness, revision)
    # The revision's own lines: earlier edits have moved them.
    protection = protection_of(app, harness, revision)
    protected = {path: ", ".join(f"{span.start}-{span.end}" for span in protection.lines(path)) for path in files}
    uses_context = any(re.search(r"\bctx\b", source) for source in files.values())
    setting = f"{describe_setting(harness.manifest, uses_context)}\n{terms}".strip()
    return build_prompt(setting, files, report, protected=protected, tried=tried, aim=aim, mark_cache=mark_cache)


def needs_cache_mark(model: Model) -> bool:
    """Tell whether the model caches a prompt's start only where a mark asks for it, as Claude does."""
    vendor, name = split_name(model.model)
    return vendor.name.startswith(SERVE_CLAUDE) and "claude" in (model.base_model or name).lower()


async def draft(
    run: RunContext,
    gateway: Gateway,
    model: Model,
    parent: str,
    slot: str,
    prompt: Prompt,
    attempts: int = ATTEMPTS,
    allow_flags: bool = False,
) -> Draft:
    """Ask for one edit. `slot` names it within the run, so that a resumed run neither asks nor pays again."""
    key = f"{slot}:{parent}"
    return await _once(run, key, partial(_attempts, run, gateway, model, parent, key, prompt, attempts, allow_flags))


async def carry_over(run: RunContext, made: Draft, parent: str) -> Draft:
    """Make the same edits on another parent, if they still apply and the policy allows them. It calls no model."""

    def resubmit() -> Draft:
        try:
            rationale = find_revision(run.app, run.harness, made.revision).rationale
            return _submit(run, parent, ProposerReply(rationale, made.edits), allow_flags=True)
        except Malformed as error:
            return Draft(revision=None, note=str(error))

    return await _once(run, f"{made.revision}:{parent}", partial(to_thread.run_sync, resubmit))


async def _once(run: RunContext, key: str, make: Callable[[], Awaitable[Draft]]) -> Draft:
    saved = run.state.setdefault("drafts", {})
    if key not in saved:
        saved[key] = (await make()).model_dump()
        await run.checkpoint()
    return Draft.model_validate(saved[key])


async def _attempts(
    run: RunContext,
    gateway: Gateway,
    model: Model,
    parent: str,
    key: str,
    prompt: Prompt,
    attempts: int,
    allow_flags: bool,
) -> Draft:
    messages = await to_thread.run_sync(prompt)
    files = await to_thread.run_sync(shown_files, run.app, run.harness, parent)
    for _ in range(attempts):
        step = await gateway.complete(model, messages, replay_key=f"proposer:{run.id}:{key}", quotable=True)
        if not step.replayed:
            calls, tokens = run.state.get("proposer", (0, 0))
            run.state["proposer"] = calls + 1, tokens + step.input_tokens + step.output_tokens
            await run.checkpoint()
        text = storable(text_of(step.output))
        try:
            reply = parse_reply(text, files, truncated=step.truncated)
            return await to_thread.run_sync(_submit, run, parent, reply, allow_flags)
        except Malformed as error:
            reason = str(error)
        echo = text[:500] if step.truncated else text
        retry = f"{reason}\nNothing was changed. Send the whole edit again, against the files above."
        messages = [*messages, {"role": "assistant", "content": echo or "..."}, {"role": "user", "content": retry}]
    return Draft(revision=None, note=reason)


def _submit(run: RunContext, parent: str, reply: ProposerReply, allow_flags: bool) -> Draft:
    if not reply.edits:
        return Draft(revision=parent, note=reply.rationale[:300])
    proposal = propose_revision(run.app, run.harness.name, reply.rationale[:4000], reply.edits, parent=parent)
    # A flag marks what may be a copied answer. A revision that is held for review may run, and needs a wider lead.
    flags = [] if allow_flags else proposal.flags
    if objections := proposal.violations if proposal.status == "rejected" else flags:
        raise Malformed("\n".join(f"{o.path}, line {o.line}: {o.rule}: {o.message}" for o in objections))
    return Draft(revision=proposal.revision, note=reply.rationale[:300], edits=reply.edits)
