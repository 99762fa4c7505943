"""Lets an agent call litellm with any provider's name."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from types import ModuleType
from typing import Any, Callable

from . import sockets

GATEWAY = "http://{}:{}/v1".format(*sockets.GATEWAY)
NO_KEY = "sandbox-placeholder"
CLOUD_SETTINGS = ("aws_", "vertex_", "api_", "base_url")  # where a model is served, which the manifest says


def adapt(module: ModuleType) -> None:
    if module.__name__ == "litellm":
        for name in ("completion", "acompletion", "embedding", "aembedding"):
            setattr(module, name, _to_gateway(module, getattr(module, name)))
    elif module.__name__ == "litellm.responses.bridge_check" and hasattr(module, "_is_openai_backed_api_base"):
        # For OpenAI's address alone, litellm sends as Responses what a model refuses in Chat Completions.
        is_openai = module._is_openai_backed_api_base
        vars(module)["_is_openai_backed_api_base"] = lambda base: base.startswith(GATEWAY) or is_openai(base)


def _to_gateway(litellm: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def redirected(model: str, *args: Any, **options: Any) -> Any:
        model, options = _rerouted(litellm, model, options)
        return call(model, *args, **options) if args else call(model=model, **options)

    @functools.wraps(call)
    async def redirected_async(model: str, *args: Any, **options: Any) -> Any:
        return await redirected(model, *args, **options)

    return redirected_async if inspect.iscoroutinefunction(call) else redirected


def _rerouted(litellm: Any, model: str, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Leave a call whose API the gateway forwards. Hand over any other, which the gateway's litellm then makes."""
    vendor = options.get("custom_llm_provider") or ("/" in model and model.partition("/")[0])
    with contextlib.suppress(Exception):  # a name that litellm does not know fails below, as in production
        vendor = vendor or litellm.get_llm_provider(model)[1]
    if not vendor or vendor not in litellm.provider_list:
        return model, options
    if vendor in os.environ.get("REHARNESS_FORWARDED", "").split():
        return model, {**options, "api_key": options.get("api_key") or NO_KEY}
    kept = {name: value for name, value in options.items() if not name.startswith(CLOUD_SETTINGS)}
    gateway = {"custom_llm_provider": "litellm_proxy", "api_base": GATEWAY, "api_key": NO_KEY}
    return f"litellm_proxy/{model.removeprefix(vendor + '/')}", {**kept, **gateway}
