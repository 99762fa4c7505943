"""`reharness doctor`: try each part once, and say what to fix."""

import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Literal

from anyio import to_thread

from reharness.app import App
from reharness.core.case import SPLITS, Case
from reharness.core.harness import Harness
from reharness.core.manifest import Manifest, Model
from reharness.core.text import clip, text_of
from reharness.core.trace import Trace
from reharness.core.vendors import VENDORS
from reharness.errors import ReharnessError, sole_error
from reharness.evaluation.baselines import baseline_tree
from reharness.evaluation.case import run_case
from reharness.evaluation.power import can_detect_gain, describe_power
from reharness.evaluation.sandbox_pool import program_of
from reharness.evaluation.stage import open_stage
from reharness.evaluation.world import open_world
from reharness.gateway.gateway import Gateway, open_gateway
from reharness.gateway.shell_settings import ADDRESSES, unsaved_shell_settings
from reharness.harnesses.cases.splits import load_cases
from reharness.harnesses.corpus import open_search
from reharness.harnesses.registry import sync_harness
from reharness.onboarding.starters import PLACEHOLDER
from reharness.sandbox.contract import Program
from reharness.sandbox.launch import open_sandbox
from reharness.sandbox.probe import probe
from reharness.scoring.differences import names_call
from reharness.scoring.effects import last_name
from reharness.scoring.scorers import ScoringError, idle_score, open_scorer

REMEDIES = {
    r"ModuleNotFoundError|ImportError": "Set `python` under [sandbox] to an interpreter with the agent's packages. "
    "For a module of the agent's own, name its folder as PYTHONPATH under [sandbox.env].",
    r"KeyError: '[A-Z][A-Z0-9_]+'": "If that is an environment variable, set it under [sandbox.env].",
    r"EOFError": "The agent asked the user something. Give the reply in the case's `turns`, or script it in `guards`.",
    r"URLError|Connect\w*Error|gaierror|OperationalError|[Nn]etwork": "The sandbox has no network. Declare an MCP or "
    "HTTP server under [services]. Or list a function that reads from outside under [sandbox] `tools`, "
    "and one that changes something under [[effects]].",
    r"FileNotFoundError|PermissionError": "The agent sees only its own files, less what git ignores. List other "
    "files that it reads under [sandbox] `data`.",
    r"MemoryError": "Raise `memory_mb` under [limits].",
    r"'NoneType' object has no attribute": 'If the agent needs `deps` or a context, make the input {"message": ..., '
    '"deps": {...}} or {"message": ..., "context": {...}}.',
}


@dataclass(frozen=True)
class Checkup:
    status: Literal["ok", "note", "fault"]
    subject: str
    message: str


async def examine(app: App, names: list[str]) -> AsyncIterator[Checkup]:
    try:
        await to_thread.run_sync(probe)
    except ReharnessError as error:
        yield Checkup("fault", "sandbox", str(error))
    else:
        yield Checkup("ok", "sandbox", "It passed its probe on this machine.")
    if unsaved := unsaved_shell_settings(app.home):
        yield Checkup(
            "fault" if ADDRESSES.intersection(unsaved) else "note",
            "clients",
            f"A desktop client's server would not use this shell's {', '.join(unsaved)}. If this shell is right, run "
            "`reharness connect` again.",
        )
    if not names:
        yield Checkup(
            "note", "harnesses", "None is registered. Run `reharness init` on your agent, then `reharness add`."
        )
    for name in names:
        findings: list[Checkup] = []
        try:
            with sole_error():
                await _examine_harness(app, name, findings)
        except ReharnessError as error:
            findings.append(Checkup("fault", name, str(error)))
        for finding in findings:
            yield finding


async def _examine_harness(app: App, name: str, findings: list[Checkup]) -> None:
    harness = await to_thread.run_sync(sync_harness, app, name, "evaluate")
    program = await to_thread.run_sync(program_of, app, harness, None)
    splits: dict[str, list[Case]] = {split: load_cases(app, harness, split) for split in SPLITS}
    findings += _review_cases(name, splits, program)
    findings.append(await to_thread.run_sync(_review_power, app, harness))
    findings += _review_baselines(harness, program)
    async with open_gateway(app, harness, None) as gateway:
        answers = [finding async for finding in _ask_models(name, harness.manifest, gateway)]
        findings += answers
        findings += await _review_world(app, harness, program, [case for split in splits.values() for case in split])
        if splits["feedback"] and answers[0].status == "ok":
            findings += await _try_case(harness, program, gateway, splits["feedback"][0])


def _review_cases(name: str, splits: dict[str, list[Case]], program: Program) -> Iterator[Checkup]:
    subject, cases = f"{name}: cases", [case for split in splits.values() for case in split]
    counts = ", ".join(f"{len(members)} {split}" for split, members in splits.items())
    if not splits["feedback"]:
        yield Checkup("fault", subject, f'{counts}. Add a case with "split": "feedback" to the case file.')
    elif not splits["heldout"]:
        yield Checkup("note", subject, f"{counts}. A promotion needs held-out cases: add more, with no `split`.")
    else:
        yield Checkup("ok", subject, f"{counts}.")
    if any(case.expected == PLACEHOLDER for case in cases):
        yield Checkup("note", subject, "The starter cases are still there. Replace them with your own.")
    if idle := idle_score(cases):
        yield Checkup("note", subject, f"An agent that does nothing scores {idle:.2f}. Give more cases an `expected`.")
    effects = [effect.call for effect in program.effects]
    guards = {guard.call for guard in program.guards}.union(*(effect.guards for effect in program.effects))
    for call in sorted({effect.call for case in cases for effect in (*(case.effects or ()), *case.forbidden_effects)}):
        if not any(names_call(call, effect) for effect in (*effects, *program.tools)):
            advice = f"Correct it, or declare it under [[effects]]. Known: {', '.join(effects) or 'none'}."
            yield Checkup("fault", subject, f"A case expects {call!r}, which is not an effect. {advice}")
    for call in sorted({guard for case in cases for guard in case.guards} - guards):
        yield Checkup("fault", subject, f"A case scripts {call!r}, which is not a guard. List it under [[effects]].")


def _review_power(app: App, harness: Harness) -> Checkup:
    subject = f"{harness.name}: verdicts"
    return Checkup("ok" if can_detect_gain(app, harness) else "note", subject, describe_power(app, harness))


async def _review_world(app: App, harness: Harness, program: Program, cases: list[Case]) -> list[Checkup]:
    """Try every case's reference calls, or a promotion request would be the first to meet those of hidden cases."""
    async with open_world(app, harness) as world:
        if world is None:
            return []
        for case in cases:
            world.require_parts_for(case)
            await world.expected_changes(case)
    subject, calls = f"{harness.name}: world", [*program.tools, *(effect.call for effect in program.effects)]
    findings = [Checkup("ok", subject, f"It offers {', '.join(world.tools) or 'no tool'}.")]
    if lacking := [call for call in calls if " " not in call and last_name(call) not in world.tools]:
        findings.append(Checkup("note", subject, f"It lacks {', '.join(lacking)}, which will get fixed answers."))
    return findings


def _review_baselines(harness: Harness, program: Program) -> Iterator[Checkup]:
    """Build each baseline, which a promotion request would otherwise be the first to do."""
    for baseline in harness.manifest.promotion.baselines:
        try:
            baseline_tree(baseline, program.tree, harness.manifest)
        except ReharnessError as error:
            yield Checkup("fault", f"{harness.name}: baselines", str(error))


async def _ask_models(name: str, manifest: Manifest, gateway: Gateway) -> AsyncIterator[Checkup]:
    models = {
        "executor": manifest.executor,
        "judge": manifest.judge,
        "user": manifest.user,
        "proposer": manifest.proposer,
        "reviewer": manifest.reviewer,
    }
    routes = {f"route {asked}": model for asked, model in manifest.executor.routes.items() if "embed" not in asked}
    for role, model in (models | routes).items():
        if model is not None:
            try:
                step = await gateway.complete(model, [{"role": "user", "content": "Say OK."}], quotable=True)
            except ReharnessError as error:
                yield Checkup("fault", f"{name}: {role}", f"{error}{_naming_advice(model)}")
            else:
                yield Checkup("ok", f"{name}: {role}", f"{model.model} answered in {step.seconds:.1f} s.")


def _naming_advice(model: Model) -> str:
    if not model.api_base or model.model.partition("/")[0] in VENDORS:
        return ""
    return f'\nIf that server speaks as OpenAI does and knows the model by this name, write "openai/{model.model}".'


async def _try_case(harness: Harness, program: Program, gateway: Gateway, case: Case) -> list[Checkup]:
    subject, search = f"{harness.name}: case {case.id}", open_search(program.tree, harness.manifest)
    async with (
        open_sandbox(program) as sandbox,
        open_stage(gateway) as stage,
        stage.scene(case, 0, lambda: gateway.session(case.replay_key(), 0, search)) as scene,
    ):
        trace = await run_case(sandbox, program, scene.case, scene.new_host)
        await scene.check_state(trace)
    findings = list(_faults_in(subject, trace, program.has_world))
    if trace.error is None:
        async with open_scorer(harness, gateway, lambda: program) as score:
            try:
                value = await score(case, trace)
            except ScoringError as error:
                return [*findings, Checkup("fault", f"{harness.name}: scorer", str(error))]
        calls = sum(step.kind == "llm" for step in trace.steps)
        summary = f"Scored {value:g} after {calls} model call{'s' * (calls != 1)}."
        if trace.wrong_effects:
            findings.append(Checkup("note", subject, clip(trace.wrong_effects, 400)))
        findings.append(Checkup("ok", subject, f"{summary} It answered: {clip(text_of(trace.output), 200)}"))
    return findings


def _faults_in(subject: str, trace: Trace, has_world: bool) -> Iterator[Checkup]:
    """List what went wrong in a case, its steps included: a framework hands a tool's exception to the model."""
    if trace.timed_out:
        yield Checkup("fault", subject, "It ran out of time. Raise `seconds_per_case` under [limits], or end its loop.")
    elif trace.error is not None:
        yield Checkup("fault", subject, f"It crashed.\n{trace.error[:2000].strip()}\n{_remedy(trace.error)}".strip())
    for error in dict.fromkeys(step.error for step in trace.steps if step.error and step.kind != "guard"):
        yield Checkup("note" if has_world else "fault", subject, f"A step failed: {clip(error, 400)}")
    for breach in trace.breaches:
        yield Checkup("fault", subject, f"{breach} Fix the agent, or its [[effects]] and [denials].")
    results = {m.content for step in trace.steps for m in step.messages if m.role == "tool"}
    for result in sorted(result for result in results if re.search(r"\berror\b|Error\b", result[:200]))[:3]:
        yield Checkup("note", subject, f"A tool told the model: {clip(result, 300)}\n{_remedy(result)}".strip())


def _remedy(error: str) -> str:
    return next((remedy for sign, remedy in REMEDIES.items() if re.search(sign, error[:2000])), "")
