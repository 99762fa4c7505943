"""Works out whose model a name means, where it is served, and which APIs are forwarded to it."""

import os
from dataclasses import dataclass
from pathlib import Path

from reharness.core.manifest import Model
from reharness.gateway.local.models import fingerprint, is_folder
from reharness.gateway.prices import model_info

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"


@dataclass(frozen=True)
class Endpoint:
    vendor: str
    name: str  # as its server knows it
    base: str | None  # None leaves the address to litellm
    forwarded: tuple[str, ...] = ()  # the paths of the dialects that it speaks


def find_endpoint(model: Model, folder: Path) -> Endpoint:
    vendor, slash, name = model.model.partition("/")
    if not slash:
        vendor, name = model_info(model.model).get("litellm_provider", ""), model.model
    if vendor == "openai":
        base = model.api_base or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or OPENAI
        base = base.rstrip("/")
        # Most compatible servers lack Responses. `openai/responses/NAME` is litellm's way to say that one has it.
        if name.startswith("responses/") or model_info(model.model).get("mode") == "responses":
            return Endpoint(vendor, name.removeprefix("responses/"), base, ("responses",))
        return Endpoint(vendor, name, base, ("chat/completions", "embeddings", *["responses"] * (base == OPENAI)))
    if vendor == "anthropic":
        base = (
            model.api_base or os.environ.get("ANTHROPIC_BASE_URL") or os.environ.get("ANTHROPIC_API_BASE") or ANTHROPIC
        )
        return Endpoint(vendor, name, base.rstrip("/").removesuffix("/messages").removesuffix("/v1"), ("messages",))
    if vendor == "local" and is_folder(name):
        weights = (folder / Path(name).expanduser()).resolve()
        return Endpoint(vendor, str(weights), fingerprint(weights))  # new weights must not replay old answers
    return Endpoint(vendor, name, model.api_base)
