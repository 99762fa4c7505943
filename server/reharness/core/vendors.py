"""The providers to which requests are forwarded, and the variables that their SDKs and litellm read."""

import os
from dataclasses import dataclass
from typing import Literal

Api = Literal["openai", "azure", "anthropic", "gemini", "ollama"]


@dataclass(frozen=True)
class Vendor:
    """A provider of models: the API that it speaks, its address, and the variables that hold both address and key."""

    name: str  # litellm's, which stands before the slash in a model's name
    api: Api | None = None  # None is reached only through litellm
    base: str | None = None
    other_base_variables: tuple[str, ...] = ()
    other_key_variables: tuple[str, ...] = ()

    @property
    def base_variables(self) -> tuple[str, ...]:
        return (*self.other_base_variables, f"{self._prefix}_API_BASE")

    @property
    def key_variables(self) -> tuple[str, ...]:
        return (f"{self._prefix}_API_KEY", *self.other_key_variables)

    @property
    def _prefix(self) -> str:
        return self.name.upper().replace("-", "_")

    def base_in_environment(self) -> str | None:
        base = next(filter(None, (os.environ.get(name, "").strip() for name in self.base_variables)), None)
        if base and "://" not in base:  # OLLAMA_HOST may be a host alone
            return f"http://{base}" if ":" in base else f"http://{base}:11434"
        return base


VENDORS = {
    vendor.name: vendor
    for vendor in (
        Vendor("openai", "openai", "https://api.openai.com/v1", ("OPENAI_BASE_URL",)),
        Vendor("azure", "azure", None, ("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_API_KEY",)),
        Vendor("anthropic", "anthropic", "https://api.anthropic.com", ("ANTHROPIC_BASE_URL",)),
        Vendor(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com",
            ("GOOGLE_GEMINI_BASE_URL",),
            ("GOOGLE_API_KEY",),
        ),
        Vendor("ollama", "ollama", "http://localhost:11434", ("OLLAMA_BASE_URL", "OLLAMA_HOST")),
        Vendor("openrouter", "openai", "https://openrouter.ai/api/v1"),
        Vendor("hosted_vllm", "openai"),
        Vendor("lm_studio", "openai"),
        Vendor("cerebras", "openai", "https://api.cerebras.ai/v1"),
        Vendor("dashscope", "openai", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
        Vendor("deepseek", "openai", "https://api.deepseek.com/beta"),
        Vendor("groq", "openai", "https://api.groq.com/openai/v1"),
        Vendor("mistral", "openai", "https://api.mistral.ai/v1"),
        Vendor("moonshot", "openai", "https://api.moonshot.ai/v1"),
        Vendor("xai", "openai", "https://api.x.ai/v1"),
    )
}
VENDORS["ollama_chat"] = VENDORS["ollama"]


def vendor_named(name: str) -> Vendor:
    return VENDORS.get(name) or Vendor(name)
