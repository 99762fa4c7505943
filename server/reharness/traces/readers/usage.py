"""Reads token counts, however a provider or an exporter spells and splits them."""

from typing import Any

from reharness.traces.readers.values import count, first, parsed

_INPUT = ("input", "inputtokens", "prompttokens", "prompttokencount")
_OUTPUT = ("output", "outputtokens", "completiontokens", "candidatestokencount")
_TOTAL = ("total", "totaltokens", "totaltokencount")


def tokens_in(usage: Any) -> tuple[int, int]:
    """Return the input tokens with cached ones, and the output tokens with reasoning.

    Some sources count those apart and others do not. The total tells which, and without one they are apart.
    """
    if not isinstance(usage := parsed(usage), dict):
        return 0, 0
    counts = {key.replace("_", "").lower(): value for key, value in usage.items() if value is not None}
    given, written, total = (count(first(counts, *names)) for names in (_INPUT, _OUTPUT, _TOTAL))
    more = {
        key: count(value)
        for key, value in counts.items()
        if isinstance(value, int) and key not in (*_INPUT, *_OUTPUT, *_TOTAL)
    }
    more_given = sum(tokens for key, tokens in more.items() if "input" in key or "prompt" in key or "cache" in key)
    if not total:
        return given + more_given, written + sum(n for key, n in more.items() if key.startswith(("output", "compl")))
    rest = max(0, total - given - written)
    return given + min(rest, more_given), written + max(0, rest - more_given)


def tokens_of_reply(reply: Any) -> tuple[int, int]:
    """Return the counts that the provider's own response holds."""
    if not isinstance(reply, dict):
        return 0, 0
    holder = reply["llm_output"] if isinstance(reply.get("llm_output"), dict) else reply
    return tokens_in(first(holder, "usage_metadata", "usageMetadata", "usage", "token_usage"))
