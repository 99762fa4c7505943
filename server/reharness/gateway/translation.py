"""litellm, for the providers that do not speak the request's dialect."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import orjson
from anyio import to_thread

from reharness.core.manifest import Model
from reharness.gateway.dialects.base import Dialect, Json


async def load_litellm() -> None:
    if not _litellm.cache_info().currsize:
        await to_thread.run_sync(_litellm)


@cache
def _litellm() -> Any:
    # By default it fetches prices and headers at import, and loads a `.env` from above its own folder.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True  # or it prints on stdout, which is the MCP channel
    return litellm


async def translate(
    model: Model, base: str | None, key: str | None, dialect: Dialect, request: Json
) -> tuple[int, Mapping[str, str], bytes]:
    """One attempt, told as the HTTP exchange of an OpenAI-compatible server. `request` has been screened."""
    litellm = _litellm()
    call = litellm.aembedding if dialect.path == "embeddings" else litellm.acompletion
    copy = orjson.loads(orjson.dumps(request))  # litellm edits its arguments
    try:
        if lacking := _lacking(litellm, model, request):
            return 400, {}, f"{model.model} does not support `{lacking}`.".encode()
        reply = await call(
            **copy,
            model=model.model,
            api_base=base,
            api_key=key,
            timeout=model.seconds_per_call + 1,
            max_retries=0,
            drop_params=True,
        )
    except Exception as error:
        headers = {
            name.lower(): value for name, value in (getattr(error, "litellm_response_headers", None) or {}).items()
        }
        return getattr(error, "status_code", 500), headers, str(error).encode()
    return 200, {}, reply.model_dump_json(warnings=False).encode()


def _lacking(litellm: Any, model: Model, request: Json) -> str | None:
    """A setting that a provider lacks is dropped, but without one of these the call would be another call."""
    needed = [name for name in ("tools", "response_format") if name in request]
    supported = litellm.get_supported_openai_params(model.model) if needed else None
    return next((name for name in needed if supported is not None and name not in supported), None)
