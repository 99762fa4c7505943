"""Read a group's prompt once, and not once for each reply. On a CPU, that reading is most of a step.

It imports PyTorch, so import it only once a model is loaded.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer
from trl import GRPOTrainer


def can_share(model: Any, prompts: Any, mask: Any) -> bool:
    """Tell whether all rows hold one prompt, and a plain cache of keys and values can stand for it."""
    return (
        model.device.type == "cpu"
        and len(prompts) > 1
        and bool((prompts == prompts[0]).all() and mask.all())
        # Recurrent state and sliding windows are overwritten as the reply is read.
        and {type(layer) for layer in DynamicCache(config=model.config).layers} == {DynamicLayer}
    )


def read_once(model: Any, prompt: Any, mask: Any, replies: int) -> dict[str, Any]:
    """Read all of a one-row prompt but its last token. Return the argument that lets `replies` rows go on from it."""
    cache = DynamicCache(config=model.config)
    name = "cache" if "cache" in signature(model.get_base_model().forward).parameters else "past_key_values"
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    inputs = {"input_ids": prompt, "attention_mask": mask, "position_ids": positions}
    model(**{key: value[:, :-1] for key, value in inputs.items()}, **{name: cache}, use_cache=True, logits_to_keep=1)
    cache.batch_repeat_interleave(replies)
    return {name: cache}


def sharing_generate(model: Any) -> Callable[..., Any]:
    """Wrap the model's `generate`, which then gives the same replies sooner."""
    generate = model.generate

    def shared(input_ids: Any, attention_mask: Any, **options: Any) -> Any:
        if not can_share(model, input_ids, attention_mask):
            return generate(input_ids=input_ids, attention_mask=attention_mask, **options)
        # With a masked token in front, Transformers picks an attention kernel that is far faster in bfloat16.
        prompts, mask = pad(input_ids, (1, 0)), pad(attention_mask, (1, 0))
        with torch.no_grad():
            cache = read_once(model, prompts[:1], mask[:1], len(prompts))
        return generate(input_ids=prompts, attention_mask=mask, **cache, **options)[:, 1:]

    return shared


class SharedPromptTrainer(GRPOTrainer):  # type: ignore[misc]
    """Takes TRL's steps, but reads a batch's prompt once, and each distinct reply once."""

    def __init__(self, model: Any, *args: Any, **options: Any) -> None:
        super().__init__(model, *args, **options)
        # Another kind of cache, or none, would clash with ours.
        if not (self.args.cache_implementation or self.args.generation_kwargs):
            model.generate = sharing_generate(model)

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, logits_to_keep: int, *args: Any, **options: Any
    ) -> Any:
        start = input_ids.shape[1] - logits_to_keep
        prompts, mask = input_ids[:, :start], attention_mask[:, :start]
        if (
            len(input_ids) > self.args.per_device_train_batch_size
            or self.args.activation_checkpointing  # it drops the cache
            or self.aux_loss_enabled
            or options.get("sampling_mask") is not None
            or not can_share(model, prompts, mask)
        ):
            unshared = super()._get_per_token_logps_and_entropies
            return unshared(model, input_ids, attention_mask, logits_to_keep, *args, **options)
        rows, places = torch.stack([input_ids, attention_mask], dim=1).unique(dim=0, return_inverse=True)
        replies, masks = rows[:, 0, start - 1 :], rows[:, 1]
        labels = replies.masked_fill(masks[:, start - 1 :] == 0, -100)
        with self.accelerator.autocast():
            cache = read_once(model, prompts[:1], mask[:1], len(rows))
            scored = model(input_ids=replies, attention_mask=masks, labels=labels, fused_lm_head=True, **cache)
        return scored.log_probs[places], scored.entropy[places], None
