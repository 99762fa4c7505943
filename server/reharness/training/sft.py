"""Imitate revisions that worked."""

from pathlib import Path

from reharness.core.training_settings import Settings
from reharness.training.examples import read_examples
from reharness.training.trainer import Output, Point, arguments_for, new_record, run_trainer, trainable_model


def train_sft(data: Path, settings: Settings, output: Output) -> list[Point]:
    examples = read_examples(data)
    record = new_record("sft", settings, {example["harness"] for example in examples} - {""}, output)
    from datasets import Dataset, disable_progress_bars
    from trl import SFTConfig, SFTTrainer

    disable_progress_bars()
    # Nothing is cut: the end of an example is the edit.
    arguments = arguments_for(SFTConfig, "sft", {"learning_rate": 1e-4, "max_length": None} | settings.sft, output)
    model, tokenizer = trainable_model(settings, arguments.seed)
    trainer = SFTTrainer(model, arguments, train_dataset=Dataset.from_list(examples), processing_class=tokenizer)
    return run_trainer(trainer, record, output)
