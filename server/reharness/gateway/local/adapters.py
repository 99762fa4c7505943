"""A trained adapter as a local model: `local/<folder>` in a manifest."""

from reharness.core.training_settings import record_of
from reharness.gateway.local.chat_models import load_model, stop_tokens
from reharness.gateway.local.engine import Generation, Sampling
from reharness.sandbox.contract import CallRefused


class ChatModel:
    """Generates with a chat model or a trained adapter, on PyTorch."""

    workers = 1  # PyTorch spreads one batch over the cores
    batch_tokens = 16_384
    defaults = Sampling(max_tokens=8192, temperature=1)

    def __init__(self, name: str) -> None:
        model, self._tokenizer = load_model(name)
        import torch

        # Not merged: rounding the sum to bfloat16 would lose the small steps of GRPO.
        self._model = model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
        self._stops = stop_tokens(model, self._tokenizer)
        self._window: int = model.config.get_text_config().max_position_embeddings
        record = record_of(name)
        self._longest_reply = record.settings.max_reply_tokens if record else self._window
        self._template = (record.settings.grpo.get("chat_template_kwargs") if record else None) or {}

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        encoded = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, **self._template)
        tokens: list[int] = encoded["input_ids"]
        if len(tokens) >= self._window:
            raise CallRefused(f"The prompt has {len(tokens):,} tokens, and the model reads at most {self._window:,}.")
        return tokens

    def generate(self, prompts: list[list[int]], sampling: Sampling) -> list[Generation]:
        batch = self._tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self._model.device)
        width = batch["input_ids"].shape[1]
        # No top-k, as in training.
        sampled = {"temperature": float(sampling.temperature), "top_p": sampling.top_p, "top_k": 0}
        rows = self._model.generate(
            **batch,
            **(sampled if sampling.temperature else {}),
            do_sample=bool(sampling.temperature),
            max_new_tokens=min(sampling.max_tokens, self._longest_reply, self._window - width),
            eos_token_id=self._stops,
            pad_token_id=self._tokenizer.pad_token_id,
        )
        return [self._generation(tokens) for tokens in rows[:, width:].tolist()]

    def _generation(self, tokens: list[int]) -> Generation:
        end = next((place for place, token in enumerate(tokens) if token in self._stops), len(tokens))
        return Generation(self._tokenizer.decode(tokens[:end], skip_special_tokens=True), end, end == len(tokens))
