import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from reharness.cli.options import model_of, open_app
from reharness.cli.wording import protected_set
from reharness.core.visible import visible
from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from reharness.core.manifest import Model


def init(
    folder: Annotated[Path, typer.Argument(help="The agent's folder.")] = Path(),
    entrypoint: Annotated[str | None, typer.Option(help="module:function, module:agent_object or script.py.")] = None,
    model: Annotated[str | None, typer.Option(help="The executor's litellm name. By default, the code's.")] = None,
    api_base: Annotated[str | None, typer.Option(help="The address of a model server of your own.")] = None,
    template: Annotated[
        Literal["support", "tau-bench", "qa", "gym"] | None, typer.Option(help="Start from a bundled agent instead.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="For qa: the file of questions. For tau-bench: its clone.")] = None,
    family: Annotated[
        str | None,
        typer.Option(help="For gym: a family such as sudoku, unseen21 or all26. For tau-bench: airline or retail."),
    ] = None,
) -> None:
    """Write a harness.toml for an existing agent. No file of yours is changed, and none is run."""
    from reharness.onboarding.models import default_model, with_provider

    if model and api_base and "/" not in model:  # litellm cannot place the bare names of someone's own server
        model = with_provider(model)
    executor = model_of(model or default_model([]), api_base)
    if template and entrypoint:
        raise ReharnessError("A template has its own entry point. Leave out --entrypoint.")
    if (data and template not in ("qa", "tau-bench")) or (family and template not in ("gym", "tau-bench")):
        raise ReharnessError(
            "--data belongs to --template qa or tau-bench, and --family to --template gym or tau-bench."
        )
    if template:
        lines = _from_template(folder, template, data, family, executor)
    else:
        lines = _from_agent(folder, entrypoint, model, api_base)
    typer.echo(visible("\n".join(lines)))


def _from_agent(folder: Path, entrypoint: str | None, model: str | None, api_base: str | None) -> list[str]:
    from reharness.onboarding.init import init as write_manifest

    draft = write_manifest(folder, entrypoint, model, api_base)
    manifest = draft.manifest
    return [
        f"Wrote {', '.join(draft.written)} in {folder.expanduser().resolve()}.",
        f"  entry point: {manifest.entrypoint}",
        f"  model: {manifest.executor.model}",
        f"  interpreter: {manifest.sandbox.python or 'that of Reharness, as no virtual environment was found'}",
        *protected_set(draft.protection),
        *(f"Check: {doubt}" for doubt in draft.to_check),
        f"Next: read harness.toml, put your own cases in {manifest.cases}, then run",
        *_first_commands(folder, manifest.name),
    ]


def _from_template(folder: Path, template: str, data: Path | None, family: str | None, executor: "Model") -> list[str]:
    from reharness.core.manifest import MANIFEST, load_manifest
    from reharness.onboarding.templates import write_template

    write_template(template, folder, data, executor.model, family, executor.api_base)
    if (folder / MANIFEST).exists():
        manifest = load_manifest(folder)
        written = f"Wrote the {template} harness to {folder}, with the model {manifest.executor.model}."
        return [written, "Next:", *_first_commands(folder, manifest.name)]
    families, place = len(list(folder.glob(f"*/{MANIFEST}"))), shlex.quote(str(folder))
    return [
        f"Wrote {families} harnesses in {folder}, one for each family. Next, one of:",
        f"  reharness single-step {place}/* --proposer MODEL",
        f"  reharness add {place}/FAMILY",
    ]


def _first_commands(folder: Path, name: str) -> list[str]:
    return [
        f"  reharness add {shlex.quote(str(folder))}  # with --write-splits for a verdict on each pull request",
        f"  reharness doctor {name}",
        f"  reharness evaluate {name}",
    ]


def doctor(harness: Annotated[str | None, typer.Argument(help="Every registered one by default.")] = None) -> None:
    """Test the sandbox, each model and one case of each harness, and say what to fix. Costs a few model calls."""
    import anyio

    from reharness.harnesses.registry import visible_harnesses
    from reharness.onboarding.doctor import examine

    app = open_app()
    names = [harness] if harness else visible_harnesses(app)

    async def report() -> int:
        faults = 0
        async for finding in examine(app, names):
            text = textwrap.indent(visible(f"{finding.subject}: {finding.message}"), " " * 7).lstrip()
            typer.echo(f"{finding.status:<7}{text}")
            faults += finding.status == "fault"
        return faults

    if anyio.run(report):
        raise typer.Exit(1)
