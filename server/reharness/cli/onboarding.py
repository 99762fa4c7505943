import shlex
import textwrap
from pathlib import Path
from typing import Annotated, Literal

import typer

from reharness.errors import ReharnessError


def init(
    folder: Annotated[Path, typer.Argument(help="The agent's folder.")] = Path(),
    entrypoint: Annotated[str | None, typer.Option(help="module:function, module:agent_object or script.py.")] = None,
    model: Annotated[str | None, typer.Option(help="The executor's litellm name. By default, the code's.")] = None,
    api_base: Annotated[str | None, typer.Option(help="The address of a model server of your own.")] = None,
    template: Annotated[Literal["qa", "gym"] | None, typer.Option(help="Start from a bundled agent instead.")] = None,
    data: Annotated[Path | None, typer.Option(help="For the qa template: the file of questions.")] = None,
    family: Annotated[
        str | None, typer.Option(help="For gym: a family such as sudoku, or the set unseen21 or all26.")
    ] = None,
) -> None:
    """Write a harness.toml for an existing agent. No file of yours is changed, and none is run."""
    from reharness.manifest import MANIFEST, load_manifest
    from reharness.onboarding.init import FALLBACK_MODEL
    from reharness.onboarding.init import init as write_manifest
    from reharness.promotion.text import visible

    if template:
        from reharness.templates import write_template

        if entrypoint or api_base:
            raise ReharnessError(f"A template takes no --entrypoint or --api-base. Set `api_base` in its {MANIFEST}.")
        write_template(template, folder, data, model or FALLBACK_MODEL, family)
        if not (folder / MANIFEST).exists():
            families, place = len(list(folder.glob(f"*/{MANIFEST}"))), shlex.quote(str(folder))
            print(f"Wrote {families} harnesses in {folder}, one for each family. Next, one of:")
            print(f"  reharness single-step {place}/* --proposer MODEL\n  reharness add {place}/FAMILY")
            return
        manifest = load_manifest(folder)
        lines = [f"Wrote the {template} harness to {folder}, with the model {manifest.executor.model}.", "Next:"]
    elif data or family:
        raise ReharnessError("--data and --family belong to --template.")
    else:
        draft = write_manifest(folder, entrypoint, model, api_base)
        manifest, protection = draft.manifest, draft.protection
        lines = [
            f"Wrote {', '.join(draft.written)} in {folder}.",
            f"  entry point: {manifest.entrypoint}",
            f"  model: {manifest.executor.model}",
            f"  interpreter: {manifest.sandbox.python or 'that of Reharness, as no virtual environment was found'}",
            f"  guards: {', '.join(guard.call for guard in protection.guards) or 'none found'}",
            f"  effects: {', '.join(effect.call for effect in protection.effects) or 'none found'}",
            *(f"Check: {doubt}" for doubt in draft.to_check),
            f"Next: read {MANIFEST}, put your own cases in {manifest.cases}, then run",
        ]
    commands = [f"add {shlex.quote(str(folder))}", f"doctor {manifest.name}", f"evaluate {manifest.name}"]
    print(visible("\n".join([*lines, *(f"  reharness {command}" for command in commands)])))


def doctor(harness: Annotated[str | None, typer.Argument(help="Every registered one by default.")] = None) -> None:
    """Test the sandbox, each model and one case of each harness, and say what to mend. Costs a few model calls."""
    import anyio
    from sqlmodel import select

    from reharness.app import App
    from reharness.onboarding.doctor import examine
    from reharness.promotion.text import visible
    from reharness_store.harnesses import HarnessRow

    app = App.open()
    with app.store.read() as session:
        names = [harness] if harness else sorted(session.exec(select(HarnessRow.name)))

    async def report() -> int:
        faults = 0
        async for finding in examine(app, names):
            text = textwrap.indent(visible(f"{finding.subject}: {finding.message}"), " " * 7).lstrip()
            print(f"{finding.status:<7}{text}", flush=True)
            faults += finding.status == "fault"
        return faults

    if anyio.run(report):
        raise typer.Exit(1)
