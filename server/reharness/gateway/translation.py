"""Calls a provider through litellm, where it does not speak the request's dialect."""

import os
from functools import cache
from typing import Any

import orjson
from anyio import to_thread

from reharness.core.manifest import Model
from reharness.core.tls import tls_context
from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.endpoint import Endpoint
from reharness.gateway.http_client import HttpReply


async def load_litellm() -> None:
    if not litellm_module.cache_info().currsize:
        await to_thread.run_sync(litellm_module)


@cache
def litellm_module() -> Any:
    # By default it fetches prices and headers at import, and loads a `.env` from above its own folder.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm
    from litellm.llms.custom_httpx import http_handler

    litellm.suppress_debug_info = True  # or it prints on stdout, which is the MCP channel
    # Its settings take only a file of certificates, and a system's store may be none.
    http_handler._create_ssl_context = lambda *_, **__: tls_context()
    return litellm


async def translate(model: Model, endpoint: Endpoint, key: str | None, dialect: Dialect, request: Json) -> HttpReply:
    """Make one attempt, and tell it as an OpenAI-compatible server's reply. `request` has been screened."""
    litellm = litellm_module()
    call = litellm.aembedding if dialect.embeds else litellm.acompletion
    copy = orjson.loads(orjson.dumps(request))  # litellm edits its arguments
    try:
        if lacking := _lacking(litellm, model, request):
            return HttpReply(400, {}, f"{model.model} does not support `{lacking}`.".encode())
        reply = await call(
            **copy | _destination(model, endpoint, request),
            api_key=key or _stand_in_key(litellm, model, endpoint),
            timeout=model.seconds_per_call + 1,
            max_retries=0,
            drop_params=True,
        )
    except Exception as error:
        headers = {
            name.lower(): value for name, value in (getattr(error, "litellm_response_headers", None) or {}).items()
        }
        return HttpReply(getattr(error, "status_code", 500), headers, str(error).encode())
    return HttpReply(200, {}, reply.model_dump_json(warnings=False).encode())


def _destination(model: Model, endpoint: Endpoint, request: Json) -> Json:
    vendor = endpoint.vendor.name
    settings: Json = {"model": model.model, "api_base": endpoint.base, "base_model": model.base_model}
    if "messages" in request and endpoint.needs_responses(request):
        settings |= {"model": f"{vendor}/responses/{endpoint.name}", "store": False}
    if endpoint.api == "gemini":
        settings["api_base"] = None if endpoint.is_at_vendor else f"{endpoint.base}/v1beta"
    elif endpoint.api == "azure":
        settings["api_version"] = endpoint.azure_version({}) or "v1"
    elif vendor.startswith("vertex_ai"):
        settings |= {"vertex_location": model.region, "vertex_project": model.project}
    elif vendor.startswith(("bedrock", "sagemaker")):
        settings["aws_region_name"] = model.region
    if endpoint.is_openais:  # by a deployment's name alone, litellm would drop these
        settings["allowed_openai_params"] = [name for name in ("reasoning_effort", "verbosity") if name in request]
    return {name: value for name, value in settings.items() if value not in (None, [])}


def _stand_in_key(litellm: Any, model: Model, endpoint: Endpoint) -> str | None:
    """Return a key that is none, where litellm would otherwise send OPENAI_API_KEY to another provider."""
    if endpoint.vendor.name not in ("openai", *litellm.openai_compatible_providers):
        return None
    return str(litellm.get_llm_provider(model.model, api_base=endpoint.base)[2] or "none")


def _lacking(litellm: Any, model: Model, request: Json) -> str | None:
    """Name a setting that the provider lacks, and without which the call would be another call. Others are dropped."""
    needed = [name for name in ("tools", "response_format") if name in request]
    supported = litellm.get_supported_openai_params(model.model) if needed else None
    return next((name for name in needed if supported is not None and name not in supported), None)
