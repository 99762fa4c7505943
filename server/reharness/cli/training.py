from pathlib import Path
from typing import Annotated, Literal

import typer

from reharness.cli.options import open_app
from reharness.errors import ReharnessError, RunInterrupted

train = typer.Typer(help="Train a proposer. Needs the extra `train`.", no_args_is_help=True)

Out = Annotated[Path, typer.Option(help="A new folder for the adapter, its checkpoints and curve.csv.")]
Config = Annotated[str, typer.Option(help="default, paper-gym, paper-qa or a TOML file.")]
Start = Annotated[str | None, typer.Option(help="A chat model, or an adapter's folder. Overrides the configuration.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint in the folder.")]


def export(
    out: Annotated[Path, typer.Option(help="A folder for sft.jsonl and preferences.jsonl.")],
    harnesses: Annotated[list[str] | None, typer.Argument(help="All by default.")] = None,
    min_gain: Annotated[float, typer.Option(min=0, max=1, help="Over the parent, on the same cases.")] = 0.08,
    min_score: Annotated[float, typer.Option(min=0, max=1)] = 0.40,
    author: Annotated[str | None, typer.Option(help="Only revisions whose author starts with this.")] = None,
) -> None:
    """Write the successful revisions as training data: masked, with no selection or held-out case."""
    from reharness.training.export import Filter, export_history

    done = export_history(open_app(), out, harnesses or (), Filter(min_gain, min_score, author))
    for reason, count in done.left_out.most_common():
        typer.echo(f"Left out {count}: {reason}.")
    if not done.sft:
        raise ReharnessError("No revision qualifies. Propose some and compare them with their parents first.")
    typer.echo(f"Wrote {len(done.sft)} SFT examples and {len(done.preferences)} preference pairs to {out}.")
    typer.echo(f"Next: reharness train sft {out} --out ADAPTER")


@train.command()
def sft(
    data: Annotated[Path, typer.Argument(help="The folder that `reharness export` wrote, or its sft.jsonl.")],
    out: Out,
    config: Config = "default",
    model: Start = None,
    resume: Resume = False,
) -> None:
    """Teach a LoRA adapter to imitate successful revisions."""
    from reharness.core.training_settings import load_settings
    from reharness.training.sft import train_sft
    from reharness.training.trainer import Output

    curve = train_sft(data, load_settings(config, model=model), Output(out, resume, show_step))
    _finish(out, "loss", [point["loss"] for point in curve])


@train.command()
def grpo(
    harnesses: list[str],
    out: Out,
    config: Config = "default",
    model: Start = None,
    parents: Annotated[
        Literal["single", "multistep"] | None, typer.Option(help="Revise the live revision only, or earlier edits too.")
    ] = None,
    resume: Resume = False,
) -> None:
    """Reward a LoRA adapter by what its revisions score. It spends executor calls within each harness's limits."""
    from reharness.core.training_settings import load_settings
    from reharness.training.grpo import train_grpo
    from reharness.training.trainer import Output

    settings = load_settings(config, model=model, parents=parents)
    try:
        curve = train_grpo(open_app(), harnesses, settings, Output(out, resume, show_step))
    except RunInterrupted as error:
        raise RunInterrupted(f"{error} Repeat the command with --resume to go on.") from None
    _finish(out, "reward", [point["reward"] for point in curve])


@train.command()
def evaluate(
    harnesses: Annotated[list[str], typer.Argument(help="Harnesses that were left out of training.")],
    proposer: Annotated[list[str], typer.Option(help="An adapter's folder or a litellm name. Repeat it to compare.")],
    proposals: Annotated[int, typer.Option(min=1, max=64)] = 8,
    attempts: Annotated[int, typer.Option(min=1, max=3, help="For each proposal, with the error fed back.")] = 1,
) -> None:
    """Compare proposers on unseen harnesses, beside the seed and the fixed baseline."""
    from reharness.cli.improve import single_step
    from reharness.core.training_settings import record_of
    from reharness.gateway.local.chat_models import resolved
    from reharness.harnesses.registry import sync_harness

    models = []
    for name in proposer:
        folder = name.removeprefix("local/")
        record = record_of(folder)
        if record and (seen := sorted(set(harnesses) & set(record.harnesses))):
            raise ReharnessError(f"{folder} was trained on {', '.join(seen)}. Name harnesses that it has not seen.")
        models.append(f"local/{resolved(folder)}" if record else name)
    app = open_app()
    folders = [sync_harness(app, name, "evaluate").folder for name in harnesses]
    single_step(folders, models, proposals=proposals, attempts=attempts)


def show_step(point: dict[str, float], steps: int) -> None:
    figures = "  ".join(f"{name} {value:.3f}" for name, value in point.items() if name != "step")
    typer.echo(f"step {point['step']}/{steps}  {figures}", err=True)


def _finish(out: Path, name: str, values: list[float]) -> None:
    from statistics import fmean

    width = len(values) // 60 + 1
    if means := [fmean(values[start : start + width]) for start in range(0, len(values), width)]:
        low, high = min(means), max(means)
        bars = "".join("▁▂▃▄▅▆▇█"[round(7 * (mean - low) / (high - low or 1))] for mean in means)
        typer.echo(f"{name} {means[0]:.3f} {bars} {means[-1]:.3f}  ({out / 'curve.csv'})")
    typer.echo(f'To use it, in harness.toml:\n[proposer]\nmodel = "local/{out.resolve().as_posix()}"')
