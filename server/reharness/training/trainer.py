"""What SFT and GRPO share: the LoRA model, checkpoints and the curve."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from reharness.core.atomic import write_atomically
from reharness.core.training_settings import RECORD, Record, Settings, record_of
from reharness.errors import ReharnessError
from reharness.gateway.local.chat_models import has_bfloat16, load_model, require_extra, resolved

Point = dict[str, float]  # one step of the curve
# Each column, and its name in the trainer's log. A tied group's rewards are all equal, so it teaches nothing.
CURVE = {name: name for name in ("step", "loss", "reward", "score", "failed")} | {"tied": "frac_reward_zero_std"}
COMMON = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 8, "save_steps": 10, "save_total_limit": 2}


@dataclass(frozen=True)
class Output:
    folder: Path
    resume: bool = False
    on_step: Callable[[Point, int], None] = lambda point, steps: None


def new_record(stage: Literal["sft", "grpo"], settings: Settings, harnesses: Collection[str], output: Output) -> Record:
    """Describe a new training. Refuse to write over anything, or to resume another training."""
    earlier = record_of(settings.model)
    seen = sorted({*harnesses, *(earlier.harnesses if earlier else ())})
    record = Record(
        stage=stage, settings=settings.model_copy(update={"model": resolved(settings.model)}), harnesses=seen
    )
    if output.folder.exists() and any(output.folder.iterdir()):
        begun = record_of(output.folder)
        if not (output.resume and begun):
            raise ReharnessError(f"{output.folder} is not empty. Name a new folder, or go on training with --resume.")
        length: dict[str, Any] = {"settings": {stage: {"max_steps", "num_train_epochs"}}}
        if begun.model_dump(mode="json", exclude=length) != record.model_dump(mode="json", exclude=length):
            raise ReharnessError(f"{output.folder} began with another stage, settings or harnesses. Name a new folder.")
    require_extra()
    return record


def arguments_for(kind: Callable[..., Any], section: str, options: dict[str, Any], output: Output) -> Any:
    import torch

    on_cpu = not torch.accelerator.is_available()
    hardware = {"use_cpu": on_cpu, "bf16": has_bfloat16(), "activation_checkpointing": not on_cpu}
    quiet = {"report_to": "none", "disable_tqdm": True, "logging_steps": 1, "dataloader_pin_memory": False}
    try:
        arguments = kind(**COMMON | hardware | quiet | options | {"output_dir": str(output.folder)})
    except (TypeError, ValueError) as error:
        raise ReharnessError(f"Fix [{section}] in the configuration: {error}") from None
    if arguments.world_size > 1 or arguments.dataloader_num_workers:
        raise ReharnessError("Training runs in one process. Start it without a launcher or data loader workers.")
    return arguments


def trainable_model(settings: Settings, seed: int) -> tuple[Any, Any]:
    from peft import LoraConfig, PeftModel, get_peft_model
    from transformers import set_seed

    model, tokenizer = load_model(settings.model, trainable=True)
    if isinstance(model, PeftModel):
        return model, tokenizer
    set_seed(seed)
    rank = settings.lora.get("r", 32)
    options = {"r": rank, "lora_alpha": 2 * rank, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
    try:
        return get_peft_model(model, LoraConfig(**options | settings.lora)), tokenizer
    except (TypeError, ValueError) as error:
        raise ReharnessError(f"Fix [lora] in the configuration: {error}") from None


def run_trainer(trainer: Any, record: Record, output: Output) -> list[Point]:
    from transformers import PrinterCallback, TrainerCallback

    described = record.model_dump_json(indent=2).encode()

    def curve() -> list[Point]:
        steps = (entry for entry in trainer.state.log_history if "loss" in entry)
        return [{column: entry[name] for column, name in CURVE.items() if name in entry} for entry in steps]

    class Progress(TrainerCallback):  # type: ignore[misc]
        """Reports each training step, and saves the record beside each checkpoint."""

        def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **unused: Any) -> None:
            if "loss" in logs:
                points = curve()
                rows = [list(points[0]), *([f"{value:.6g}" for value in point.values()] for point in points)]
                (output.folder / "curve.csv").write_text("".join(",".join(row) + "\n" for row in rows))
                output.on_step(points[-1], state.max_steps)

        def on_save(self, args: Any, state: Any, control: Any, **unused: Any) -> None:
            # A checkpoint is an adapter too.
            write_atomically(output.folder / f"checkpoint-{state.global_step}" / RECORD, described)

    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(Progress())
    write_atomically(output.folder / RECORD, described)
    # The record is written last, so a checkpoint that was cut short has none.
    whole = {int(path.parent.name.split("-")[1]): path.parent for path in output.folder.glob(f"checkpoint-*/{RECORD}")}
    trainer.train(resume_from_checkpoint=str(whole[max(whole)]) if whole else None)
    trainer.save_model()
    return curve()
