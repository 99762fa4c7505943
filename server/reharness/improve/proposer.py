"""Ask a model for one revision, and pass it through the same policy as any other."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from anyio import to_thread
from pydantic import BaseModel

from reharness.app import App
from reharness.errors import ReharnessError
from reharness.gateway.gateway import Gateway
from reharness.harness import Harness
from reharness.improve.parsing import Malformed, parse_reply
from reharness.improve.prompt import Report, build_prompt
from reharness.manifest import Model
from reharness.revision.propose import propose_revision
from reharness.revision.trees import protection_of, tree_of
from reharness.runs.running import Running
from reharness.traces.text import text_of

ATTEMPTS = 3
SOURCE_CHARACTERS = 80_000

REMEDIES = {
    "not_retrieved": "the search misses what the answer needs",
    "evidence_lost": "what the answer needs is found, but does not reach the last call",
    "misread": "the last call has what it needs, and still answers wrongly",
    "wrong_format": "the right answer comes in the wrong form",
    "truncated": "a reply runs out of tokens",
    "crashed": "the harness raises an error",
    "timed_out": "the harness runs out of time",
    "unknown": "no cause is known, so look for a pattern",
}
ANGLES = (
    "",
    " Change which calls are made, not their wording.",
    " Change the wording of the prompts.",
    " Do in code what the model does badly.",
    " Add a step that checks the answer.",
    " Remove a step.",
    " Change the settings, such as counts and limits.",
    " Try another strategy altogether.",
)


class Draft(BaseModel):
    revision: str | None  # None when every attempt failed; the parent itself for "no change"
    note: str  # the rationale, or why it failed


def aims(causes: Collection[str], count: int, skip: int = 0) -> list[tuple[str, str]]:
    """A cause and an aim for each candidate. Once each cause has one, the next come at them from new angles."""
    ordered = list(causes) or ["unknown"]
    slots = [(ordered[slot % len(ordered)], slot // len(ordered)) for slot in range(skip, skip + count)]
    return [(cause, f"mend {cause}: {REMEDIES[cause]}.{ANGLES[turn % len(ANGLES)]}") for cause, turn in slots]


def shown_files(app: App, harness: Harness, revision: str) -> dict[str, str]:
    """The editable text files, the smallest first where not all fit."""
    editable, live = protection_of(app, harness).editable, tree_of(app, harness, None)
    files, room = {}, SOURCE_CHARACTERS
    for path, content in sorted(tree_of(app, harness, revision).items(), key=lambda file: len(file[1])):
        if (path in editable or path not in live) and path != harness.manifest.corpus and len(content) <= room:
            with suppress(UnicodeDecodeError):
                files[path] = content.decode("utf-8-sig")
                room -= len(content)
    return dict(sorted(files.items()))


def brief(
    app: App, harness: Harness, revision: str, report: Report, tried: Sequence[str] = (), aim: str | None = None
) -> list[dict[str, str]]:
    """The prompt for a stored revision."""
    files = shown_files(app, harness, revision)
    if not files:
        raise ReharnessError(f"No editable file is under {SOURCE_CHARACTERS:,} bytes. Use `propose_revision`.")
    # The revision's own lines: earlier edits have moved them.
    protection = protection_of(app, harness.model_copy(update={"live_revision": revision}))
    protected = {path: ", ".join(f"{span.start}-{span.end}" for span in protection.lines(path)) for path in files}
    return build_prompt(harness.manifest.task, files, report, protected=protected, tried=tried, aim=aim)


async def draft(
    run: Running,
    gateway: Gateway,
    model: Model,
    parent: str,
    slot: str,
    prompt: Callable[[], list[dict[str, str]]],
    attempts: int = ATTEMPTS,
) -> Draft:
    """One candidate. `slot` names it within the run, so that a resumed run neither asks nor pays again."""
    saved, key = run.state.setdefault("drafts", {}), f"{slot}:{parent}"
    if key not in saved:
        messages = await to_thread.run_sync(prompt)
        saved[key] = (await _attempts(run, gateway, model, parent, key, messages, attempts)).model_dump()
        await run.checkpoint()
    return Draft.model_validate(saved[key])


async def _attempts(
    run: Running, gateway: Gateway, model: Model, parent: str, key: str, messages: list[Any], attempts: int
) -> Draft:
    for _ in range(attempts):
        step = await gateway.complete(model, messages, replay_key=f"proposer:{run.id}:{key}")
        text = text_of(step.output)
        try:
            return await to_thread.run_sync(partial(_submit, run, parent, text, truncated=step.truncated))
        except Malformed as error:
            reason = str(error)
        echo = text[:500] if step.truncated else text
        retry = f"{reason}\nNothing was changed. Send the whole edit again, against the files above."
        messages = [*messages, {"role": "assistant", "content": echo or "..."}, {"role": "user", "content": retry}]
    return Draft(revision=None, note=reason)


def _submit(run: Running, parent: str, text: str, *, truncated: bool) -> Draft:
    reply = parse_reply(text, shown_files(run.app, run.harness, parent), truncated=truncated)
    if not reply.edits:
        return Draft(revision=parent, note=reply.rationale[:300])
    proposal = propose_revision(run.app, run.harness.name, reply.rationale[:4000], reply.edits, parent=parent)
    # A flagged revision holds copied answers, and promotion would refuse it.
    if objections := proposal.violations or proposal.flags:
        raise Malformed("\n".join(f"{o.path}, line {o.line}: {o.rule}: {o.message}" for o in objections))
    return Draft(revision=proposal.revision, note=reply.rationale[:300])
