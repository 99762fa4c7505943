"""Reward a proposer by what its own revisions score."""

import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import groupby
from math import gcd
from statistics import fmean
from typing import Any

from reharness.app import App
from reharness.core.training_settings import Settings
from reharness.errors import ReharnessError
from reharness.gateway.local.chat_models import stop_tokens
from reharness.harnesses.cases.splits import require_cases
from reharness.harnesses.registry import sync_harness
from reharness.training.episodes import Episode, draw_episode
from reharness.training.rewards import judge_replies
from reharness.training.trainer import Output, Point, arguments_for, new_record, run_trainer, trainable_model
from reharness_policies.rewards import reward


def train_grpo(app: App, harnesses: Sequence[str], settings: Settings, output: Output) -> list[Point]:
    for name in harnesses:
        require_cases(app, sync_harness(app, name, "evaluate"), "feedback", "selection")
    record = new_record("grpo", settings, harnesses, output)
    from datasets import Dataset, disable_caching
    from trl import GRPOConfig

    from reharness.training.shared_prompt import SharedPromptTrainer

    group = settings.grpo.get("num_generations", 8)
    passes = _passes(group, settings.grpo.get("per_device_train_batch_size", 1))
    options = {"max_steps": 100, "gradient_accumulation_steps": passes} | settings.grpo
    options |= {"max_completion_length": settings.max_reply_tokens, "shuffle_dataset": False}
    arguments = arguments_for(GRPOConfig, "grpo", options, output)
    model, tokenizer = trainable_model(settings, arguments.seed)
    rollouts = Rollouts(app, sorted(set(harnesses)), settings, arguments.seed, stop_tokens(model, tokenizer))
    disable_caching()
    # Prompts are written when their turn comes, so that this training's own revisions can be parents.
    episodes = arguments.max_steps * arguments.generation_batch_size // group
    dataset = Dataset.from_dict({"number": range(max(episodes, len(harnesses)))}).with_transform(rollouts.prompts)
    trainer = SharedPromptTrainer(model, rollouts.rewards, arguments, train_dataset=dataset, processing_class=tokenizer)
    return run_trainer(trainer, record, output)


def _passes(group: int, batch: int) -> int:
    """Count the fewest batches that hold whole groups."""
    if not all(isinstance(size, int) and size > 0 for size in (group, batch)):
        raise ReharnessError("In [grpo], num_generations and per_device_train_batch_size must be positive integers.")
    return group // gcd(group, batch)


class Rollouts:
    """The two things that TRL asks of us: prompts, and rewards for its replies to them."""

    def __init__(self, app: App, harnesses: list[str], settings: Settings, seed: int, stops: Collection[int]) -> None:
        self._app, self._harnesses, self._settings, self._seed, self._stops = app, harnesses, settings, seed, stops
        self._episode = lru_cache(maxsize=1024)(self._draw)  # TRL reads a row once for each reply of its group

    def prompts(self, rows: dict[str, list[int]]) -> dict[str, list[Any]]:
        episodes = [asdict(self._episode(number)) for number in rows["number"]]
        return {column: [episode[column] for episode in episodes] for column in episodes[0]}

    def rewards(
        self,
        completions: list[list[dict[str, str]]],
        completion_ids: list[list[int]],
        harness: list[str],
        parent: list[str],
        seed: list[int],
        log_metric: Callable[[str, float], None],
        **unused: Any,
    ) -> list[float]:
        ended = (tokens[-1] in self._stops for tokens in completion_ids)
        replies = (turns[-1]["content"] if whole else None for turns, whole in zip(completions, ended, strict=True))
        outcomes, settings = [], self._settings
        for (name, base, draw), group in groupby(zip(harness, parent, seed, replies, strict=True), lambda row: row[:3]):
            texts = [row[3] for row in group]
            outcomes += judge_replies(self._app, name, texts, base, settings.reward, settings.scoring_cases, draw)
        log_metric("score", fmean(outcome.score for outcome in outcomes))
        log_metric("failed", fmean(not outcome.score for outcome in outcomes))
        return [reward(outcome, settings.reward) for outcome in outcomes]

    def _draw(self, number: int) -> Episode:
        """Draw an episode. Each harness has its turn before any has a second."""
        lap, place = divmod(number, len(self._harnesses))
        name = random.Random(f"{self._seed} {lap}").sample(self._harnesses, len(self._harnesses))[place]
        seed = random.Random(f"{self._seed} {lap} {place}").getrandbits(31)
        multistep = self._settings.parents == "multistep"
        return draw_episode(self._app, name, multistep=multistep, cases=self._settings.feedback_cases, seed=seed)
