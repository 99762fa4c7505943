"""Works out where a model is served, which APIs it speaks, and how a request to it is addressed."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, urlencode

from reharness.core.manifest import Model
from reharness.core.vendors import Vendor, vendor_named
from reharness.gateway.dialects.base import Json
from reharness.gateway.local.models import fingerprint, is_folder
from reharness.gateway.prices import facts_about, model_info

CHAT, EMBEDDINGS, RESPONSES, MESSAGES = "chat/completions", "embeddings", "responses", "messages"
SPOKEN = {
    "openai": {CHAT, EMBEDDINGS},
    "azure": {CHAT, EMBEDDINGS, RESPONSES},
    "anthropic": {MESSAGES},
    "gemini": {"generateContent", "embedContent", "batchEmbedContents"},
    "ollama": {CHAT, EMBEDDINGS, "api/chat", "api/generate", "api/embed", "api/embeddings"},
}
# People give a base with or without these.
ENDINGS = {
    "azure": ("/v1", "/openai"),
    "anthropic": ("/messages", "/v1"),
    "gemini": ("/v1beta", "/v1alpha", "/v1"),
    "ollama": ("/v1", "/api"),
}
OLDEST_ANTHROPIC_VERSION = "2023-06-01"

Version = Mapping[str, str]  # the headers and query parameters by which an SDK names a version of its API


def split_name(model: str) -> tuple[Vendor, str]:
    """Split litellm's name for a model into its vendor and the name that its server knows."""
    vendor, slash, name = model.partition("/")
    if not slash:
        vendor, name = model_info(model).get("litellm_provider", ""), model
    return vendor_named(vendor), name


class Endpoint:
    """Describes one model's server. What it can do follows from the model's facts, so a proxy changes nothing."""

    def __init__(self, model: Model, folder: Path) -> None:
        self._model, self.facts = model, facts_about(model)
        self.vendor, name = split_name(model.model)
        self.base = model.api_base or self.vendor.base_in_environment() or self.vendor.base
        self.api = self.vendor.api if self.base else None
        if self.vendor.name == "local" and is_folder(name):
            weights = (folder / Path(name).expanduser()).resolve()
            name, self.base = str(weights), fingerprint(weights)  # new weights must not replay old answers
        elif self.base and self.api:
            self.base = self.base.rstrip("/")
            for ending in ENDINGS.get(self.api, ()):
                self.base = self.base.removesuffix(ending)
        self.name = name.removeprefix("responses/")
        self.is_at_vendor = self.base is not None and self.base == self.vendor.base
        self.is_openais = self._is_openais()
        self.limit_field = "max_completion_tokens" if self.is_openais else "max_tokens"

        self.spoken = set(SPOKEN.get(self.api or "", ()))
        self.presumed: set[str] = set()  # spoken, until a proxy or an older server turns out to lack it
        if self.api and (name != self.name or self.facts.get("mode") == "responses"):
            self.spoken = {RESPONSES}
        elif self.api == "ollama":
            self.presumed = {RESPONSES, MESSAGES}
        elif self.api == "openai" and (self.is_openais or "/v1/responses" in self.facts.get("supported_endpoints", ())):
            self.presumed = {RESPONSES}
        self.spoken |= self.presumed

    @property
    def reasons(self) -> bool:
        return bool(self.facts.get("supports_reasoning") or self._model.reasoning_effort)

    def fit(self, chat: Json) -> Json:
        """Adapt a Chat request that was not written for this model: one of our own, `ctx.llm`'s, or a translation."""
        unknown: set[str] = set() if chat.get("tools") else {"tools"}
        if self.is_openais:
            unknown |= {"thinking", "top_k"}
        elif CHAT in self.spoken:
            unknown |= {"verbosity"}
        if self.facts and not self.reasons:
            unknown |= {"reasoning_effort", "verbosity"}
        effort = {"reasoning_effort": self._model.reasoning_effort} if self._model.reasoning_effort else {}
        renamed = {"max_tokens": self.limit_field}
        return effort | {renamed.get(name, name): value for name, value in chat.items() if name not in unknown}

    def needs_responses(self, chat: Json) -> bool:
        """Tell whether a Chat request must go as Responses. OpenAI's newer models refuse tools while they reason."""
        return RESPONSES in self.spoken and (
            CHAT not in self.spoken or (self.is_openais and self.reasons and bool(chat.get("tools")))
        )

    def url(self, path: str, version: Version) -> str:
        if self.api == "gemini":
            return f"{self.base}/{version.get('version', 'v1beta')}/models/{self.name}:{path}"
        if self.api == "azure":
            if not (dated := self.azure_version(version)):
                return f"{self.base}/openai/v1/{path}"
            deployment = "" if path == RESPONSES else f"/deployments/{quote(self.name)}"
            return f"{self.base}/openai{deployment}/{path}?{urlencode({'api-version': dated})}"
        if self.api == "anthropic":
            return f"{self.base}/v1/{path}" + "?beta=true" * ("beta" in version)
        return f"{self.base}/v1/{path}" if self.api == "ollama" and "api/" not in path else f"{self.base}/{path}"

    def azure_version(self, version: Version) -> str | None:
        """Return the dated version to use. With none, Azure's /openai/v1 is called."""
        named = version.get("api-version") or self._model.api_version or os.environ.get("AZURE_API_VERSION", "")
        return named if named[:1].isdigit() else None

    def headers(self, key: str | None, path: str, version: Version) -> dict[str, str]:
        headers = {name: value for name, value in version.items() if name.startswith(("anthropic-", "openai-"))}
        if path == MESSAGES:
            headers.setdefault("anthropic-version", OLDEST_ANTHROPIC_VERSION)
        if key:
            own = {"azure": "api-key", "anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(self.api or "")
            headers |= {own: key} if own else {"Authorization": f"Bearer {key}"}
        return headers

    def _is_openais(self) -> bool:
        if self.facts:
            return self.facts.get("litellm_provider") in ("openai", "azure")
        return self.api == "azure" or (self.vendor.name == "openai" and self.is_at_vendor)  # newer than the table
