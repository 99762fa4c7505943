"""Finds the models that an agent's code names, and gives each its litellm name."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta

from reharness.core.vendors import VENDORS
from reharness.gateway.prices import model_info
from reharness.onboarding.source import SourceFile, callee, calls_in
from reharness_policies.rules import Tree

NOTICE = timedelta(days=90)  # a model that retires sooner is not worth tuning a harness for
DEFAULT_MODEL = "openai/gpt-5.4-mini"  # it reasons only when asked, so it takes tools and a temperature in any API
DEFAULTS_BY_IMPORT = {
    "agents": "openai/gpt-5.6-luna",  # openai-agents' own default, whose settings it sends
    "openai": DEFAULT_MODEL,
    "anthropic": "anthropic/claude-haiku-4-5",
    "google": "gemini/gemini-flash-latest",
}
# litellm's name for a provider, by pydantic-ai's and LangChain's, and by a word in a client's class.
PROVIDERS = {
    **dict.fromkeys(("openai-responses", "openai-chat"), "openai"),
    **dict.fromkeys(("google", "google-gla", "google_genai"), "gemini"),
    **dict.fromkeys(("google-cloud", "google-vertex", "google_vertexai"), "vertex_ai"),
    **dict.fromkeys(("azure_openai", "azure-responses"), "azure"),
    **{"ollama": "ollama_chat", "mistralai": "mistral", "bedrock_converse": "bedrock", "grok": "xai"},
    **{"together": "together_ai", "fireworks": "fireworks_ai", "moonshotai": "moonshot", "alibaba": "dashscope"},
    **{"vllm": "hosted_vllm"},
}
CLIENTS = {
    **{word: word.lower() for word in ("Azure", "Groq", "Mistral", "DeepSeek", "XAI", "OpenRouter", "Cerebras")},
    **{"Ollama": "ollama_chat", "ollama.": "ollama_chat", "Vertex": "vertex_ai", "Bedrock": "bedrock"},
    **dict.fromkeys(("Google", "generate_content", "embed_content"), "gemini"),
}
THROUGH_LITELLM = ("vertex_ai", "bedrock", "together_ai", "fireworks_ai", "cohere", "huggingface")
_FAMILIES = {"claude": "anthropic", "gemini": "gemini"}
_NAMES_MODEL_FIRST = re.compile(
    r"(^|\.)(init_chat_model|init_embeddings|create_\w*agent|a?completion|\w+Model|ollama\.(chat|generate|embed))$"
)
_MODEL_KEYWORDS = ("model", "model_name", "azure_deployment", "deployment_name")
_SDK_CALL = re.compile(r"(completions|responses|embeddings)\.(create|parse|stream)$")
_OLLAMA_CALL = re.compile(r"(^|\.)(chat|generate|embed|embeddings)$")
_MODEL_SETTING = re.compile(rb"(?i:model)[^\n]{0,40}?\b((?:gpt|claude|gemini)-[\w.-]*\w)")
_SETTINGS_FILES = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg")


def find_models(modules: list[SourceFile]) -> dict[str, str]:
    """Map each name that the agent sends to litellm's name for it, the most used first."""
    constants = {name: value for module in reversed(modules) for name, value in module.assignments.items()}
    imports = {name for module in modules for name in module.imports}
    calls = {callee(call) for call in calls_in(module.syntax for module in modules)}
    on_azure = any(name.endswith("AzureOpenAI") for name in calls)
    written: Counter[tuple[str, str]] = Counter()
    for module in modules:
        for call, value in _model_arguments(module):
            if isinstance(value, ast.Name | ast.Attribute):
                value = constants.get(value.id if isinstance(value, ast.Name) else value.attr, value)
            match value:
                case ast.Constant(str(name)) | ast.Call(args=[_, ast.Constant(str(name))]):  # or os.getenv's default
                    if re.fullmatch(r"[\w.:/@-]+", name):
                        written[_model_names(name, _client_of(callee(call), name, imports, on_azure))] += 1
    return dict(names for names, _ in written.most_common())


def find_model_setting(tree: Tree, modules: list[SourceFile]) -> tuple[str, str] | None:
    """Find a well-known model that a file mentions, for code that passes a setting on. Return its name and the file."""
    paths = [*(path for path in sorted(tree) if path.endswith(_SETTINGS_FILES)), *(module.path for module in modules)]
    found = ((path, match[1].decode()) for path in paths for match in _MODEL_SETTING.finditer(tree[path]))
    return next(((with_provider(name), path) for path, name in found if "embed" not in name), None)


def default_model(modules: list[SourceFile]) -> str:
    """Choose a model for code that names none: one that speaks its SDK's API, or its successor once it retires."""
    imports = {name.partition(".")[0] for module in modules for name in module.imports}
    model = next((model for name, model in DEFAULTS_BY_IMPORT.items() if name in imports), DEFAULT_MODEL)
    seen = set()
    while _retirement(model) and model not in seen and (successor := model_info(model).get("successor_model")):
        seen.add(model)
        model = successor if "/" in successor else with_provider(successor)
    return model


def doubts_about(model: str) -> Iterator[str]:
    """Say what the owner must check or add before a model can work."""
    vendor = model.partition("/")[0]
    if vendor == "azure":
        yield f"For {model}, set `api_base` to your resource's address, and `base_model` to the deployment's model."
    elif vendor not in (*VENDORS, *THROUGH_LITELLM, "local") and not model_info(model):
        yield f"{model} may be no name of litellm's. For a server that speaks as OpenAI does, write openai/NAME."
    if day := _retirement(model):
        successor = model_info(model).get("successor_model")
        yield f"Its provider ends {model} on {day}." + (f" Its successor is {successor}." if successor else "")


def with_provider(name: str) -> str:
    """Give a bare name its family's maker, or else OpenAI, which stands for any server that speaks as it does."""
    return f"{_FAMILIES.get(name.partition('-')[0], 'openai')}/{name}"


def _retirement(model: str) -> str | None:
    day = model_info(model).get("deprecation_date")
    return day if day and day < (date.today() + NOTICE).isoformat() else None


def _model_arguments(module: SourceFile) -> Iterator[tuple[ast.Call, ast.expr]]:
    for call in calls_in([module.syntax]):
        named = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg in _MODEL_KEYWORDS}
        deployment = named.get("azure_deployment") or named.get("deployment_name")
        yield from ((call, value) for value in ([deployment] if deployment else named.values()))
        if _NAMES_MODEL_FIRST.search(callee(call)) or (callee(call) == "Agent" and "pydantic_ai" in module.imports):
            yield from ((call, value) for value in call.args[:1])


def _client_of(call: str, name: str, imports: set[str], on_azure: bool) -> str | None:
    """Name the provider of a client that sends a model's name as it is written. None for one that reads a prefix."""
    if "openai" in imports and _SDK_CALL.search(call):
        return "azure" if on_azure else "openai" if re.search("[:/]", name) else None
    if "ollama" in imports and _OLLAMA_CALL.search(call):
        return "ollama_chat"
    return next((vendor for word, vendor in CLIENTS.items() if word in call), None)


def _model_names(written: str, client: str | None) -> tuple[str, str]:
    if client:
        sent = written.removeprefix("models/") if client == "gemini" else written
        return sent, f"{client}/{sent}"
    written = re.sub(r"^(litellm|gateway)/(?=[\w-]+[:/])", "", written)  # openai-agents' and pydantic-ai's
    if prefixed := re.fullmatch(r"(?!ft:)([a-z_-]+)[:/]([^\d].*)", written):
        return prefixed[2], f"{PROVIDERS.get(prefixed[1], prefixed[1])}/{prefixed[2]}"
    return written, with_provider(written)
