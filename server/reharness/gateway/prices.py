"""What a model costs, from the manifest or from the table that litellm ships."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson

from reharness.core.manifest import Model

INPUT, OUTPUT = "input_cost_per_token", "output_cost_per_token"
CACHE_READ, CACHE_WRITE = "cache_read_input_token_cost", "cache_creation_input_token_cost"
LONG_WRITES = (f"{CACHE_WRITE}_above_1hr", f"{CACHE_WRITE}_above_12hr")  # Anthropic's and OpenAI's
KINDS = (INPUT, OUTPUT, CACHE_READ, CACHE_WRITE, *LONG_WRITES)


@dataclass(frozen=True)
class TokenUsage:
    input: int  # cached tokens included
    output: int
    cache_read: int = 0
    cache_write: int = 0
    long_write: int = 0  # the part of `cache_write` that is kept for longer, at a higher rate


@dataclass(frozen=True)
class Price:
    """Prices a call from dollars a token. Some models charge more for all of it once input passes `threshold`."""

    rates: dict[str, float]
    threshold: float = float("inf")
    long_rates: dict[str, float] | None = None

    @property
    def free(self) -> bool:
        return not any(self.rates.values())

    def cost(self, usage: TokenUsage | None) -> float | None:
        if usage is None:
            return 0.0 if self.free else None
        rates = self._rates_at(usage.input)
        fresh = max(0, usage.input - usage.cache_read - usage.cache_write)
        write = rates.get(CACHE_WRITE, rates[INPUT])
        return (
            fresh * rates[INPUT]
            + usage.cache_read * rates.get(CACHE_READ, rates[INPUT])
            + (usage.cache_write - usage.long_write) * write
            + usage.long_write * max(rates.get(kind, write) for kind in LONG_WRITES)
            + usage.output * rates[OUTPUT]
        )

    def max_cost(self, input_tokens: int) -> tuple[float, float]:
        """Return the most that this input can cost, and the cost of each token of output after it."""
        rates = self._rates_at(input_tokens)
        return input_tokens * max(rate for kind, rate in rates.items() if kind != OUTPUT), rates[OUTPUT]

    def _rates_at(self, input_tokens: int) -> dict[str, float]:
        return self.long_rates if self.long_rates and input_tokens > self.threshold else self.rates


def price_of(model: Model) -> Price | None:
    """Return a model's price. None is unknown, never free."""
    stated = {INPUT: model.input_price, OUTPUT: model.output_price}
    rates = {kind: price / 1e6 for kind, price in stated.items() if price is not None}
    if model.model.startswith("local/"):
        return Price({INPUT: 0.0, OUTPUT: 0.0} | rates)
    facts = facts_about(model)
    listed = {kind: facts[kind] for kind in KINDS if facts.get(kind) is not None}
    if rates:
        listed = {kind: listed[kind] for kind in (INPUT, OUTPUT) if kind in listed} | rates
    if INPUT not in listed or OUTPUT not in listed:
        return None
    tier = next(filter(None, (re.fullmatch(rf"{INPUT}(_above_(\d+)k_tokens)", fact) for fact in facts)), None)
    if rates or tier is None:
        return Price(listed)
    return Price(listed, int(tier[2]) * 1000, {kind: facts.get(kind + tier[1], listed[kind]) for kind in listed})


def facts_about(model: Model) -> dict[str, Any]:
    """Look a model up, by `base_model` where its own name is a deployment's or an alias."""
    if model.base_model:
        return model_info(f"{model.model.partition('/')[0]}/{model.base_model}") or model_info(model.base_model)
    return model_info(model.model)


@cache
def model_info(name: str) -> dict[str, Any]:
    """Return litellm's entry for a model. Its public `model_cost` needs an import of 2 s, so the file is read."""
    if name.startswith("local/"):
        return {}
    spec = find_spec("litellm")
    assert spec and spec.origin
    table: dict[str, dict[str, Any]] = orjson.loads(
        Path(spec.origin).with_name("model_prices_and_context_window_backup.json").read_bytes()
    )
    provider, _, rest = name.replace("/responses/", "/", 1).partition("/")
    if facts := table.get(name) or table.get(f"{provider}/{rest}"):
        return facts
    facts = table.get(rest, {})
    return facts if str(facts.get("litellm_provider")).startswith(provider) else {}
