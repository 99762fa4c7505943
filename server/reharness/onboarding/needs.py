"""What an agent needs around it: an interpreter, models and settings."""

import ast
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from reharness.onboarding.source import Module, callee, calls_in, texts_in
from reharness_policies.rules import Tree

_NAMES_MODEL_FIRST = re.compile(r"(^|\.)(init_chat_model|init_embeddings|create_\w*agent|a?completion|\w+Model)$")
_PROVIDERS = {"openai-responses": "openai", "openai-chat": "openai", "google-gla": "gemini", "google_genai": "gemini"}
_FAMILIES = {"claude": "anthropic", "gemini": "gemini"}
_SDK_CALL = re.compile(r"(completions|responses)\.(create|parse|stream)$")
_MODEL_SETTING = re.compile(rb"(?i:model)[^\n]{0,40}?\b((?:gpt|claude|gemini)-[\w.-]*\w)")
_SETTINGS_FILES = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg")


def find_interpreter(folder: Path) -> str | None:
    """The virtual environment in the folder, or at its repository's root, or the active one. None is our own."""
    repository = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)
    settings = [*folder.glob(".venv/pyvenv.cfg"), *sorted(folder.glob("*/pyvenv.cfg"))]
    for environment in (file.parent for file in [*settings, *repository.glob(".venv/pyvenv.cfg")]):
        if (python := environment / "bin" / "python").exists():
            return os.path.relpath(python, folder)
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if active and Path(active).resolve() != Path(sys.prefix).resolve() and Path(active, "bin", "python").exists():
        return str(Path(active, "bin", "python"))
    return None


def find_models(modules: list[Module]) -> dict[str, str]:
    """The name that the agent sends -> litellm's name for it, the most used first."""
    constants = {name: value for module in reversed(modules) for name, value in module.assignments.items()}
    uses_sdk = any("openai" in module.imports for module in modules)
    written: Counter[tuple[str, str]] = Counter()
    for module in modules:
        for call, value in _model_arguments(module):
            if isinstance(value, ast.Name | ast.Attribute):
                value = constants.get(value.id if isinstance(value, ast.Name) else value.attr, value)
            match value:
                case ast.Constant(str(name)) | ast.Call(args=[_, ast.Constant(str(name))]):  # or os.getenv's default
                    # The openai SDK knows no providers: "mistral:latest" and "org/model" are its server's own names.
                    verbatim = uses_sdk and _SDK_CALL.search(callee(call)) and re.search("[:/]", name)
                    if re.fullmatch(r"[\w.:/@-]+", name):
                        written[(name, f"openai/{name}") if verbatim else _model_names(name)] += 1
    return dict(names for names, _ in written.most_common())


def find_model_setting(tree: Tree, modules: list[Module]) -> tuple[str, str] | None:
    """For code that passes a setting on: a well-known model, by litellm's name, and the file that mentions it."""
    paths = [*(path for path in sorted(tree) if path.endswith(_SETTINGS_FILES)), *(module.path for module in modules)]
    found = ((path, match[1].decode()) for path in paths for match in _MODEL_SETTING.finditer(tree[path]))
    return next(((with_provider(name), path) for path, name in found if "embed" not in name), None)


def with_provider(name: str) -> str:
    """A bare name belongs to its family's maker, or else to OpenAI or a server that speaks as OpenAI does."""
    return f"{_FAMILIES.get(name.partition('-')[0], 'openai')}/{name}"


def _model_arguments(module: Module) -> Iterator[tuple[ast.Call, ast.expr]]:
    for call in calls_in([module.syntax]):
        yield from ((call, keyword.value) for keyword in call.keywords if keyword.arg in ("model", "model_name"))
        if _NAMES_MODEL_FIRST.search(callee(call)) or (callee(call) == "Agent" and "pydantic_ai" in module.imports):
            yield from ((call, value) for value in call.args[:1])


def _model_names(written: str) -> tuple[str, str]:
    if prefixed := re.fullmatch(r"(?!ft:)([a-z_-]+)[:/]([^\d].*)", written):
        return prefixed[2], f"{_PROVIDERS.get(prefixed[1], prefixed[1])}/{prefixed[2]}"
    return written, with_provider(written)


def find_base_url(modules: list[Module]) -> str | None:
    keywords = (keyword for call in calls_in(module.syntax for module in modules) for keyword in call.keywords)
    texts = (text for keyword in keywords if keyword.arg in ("base_url", "api_base") for text in texts_in(keyword))
    return next((text for text in texts if re.fullmatch(r"https?://[^\s@?]+", text)), None)


def find_settings(modules: list[Module]) -> list[str]:
    """The environment variables that the agent reads, less the model's key and address, which the sandbox sets."""
    names = set()
    for node in (node for module in modules for node in ast.walk(module.syntax)):
        match node:
            case ast.Subscript(ast.Attribute(attr="environ"), ast.Constant(str(name)), ast.Load()):
                names.add(name)
            case ast.Call(args=[ast.Constant(str(name))]) if callee(node).endswith(("getenv", "environ.get")):
                names.add(name)
    return sorted(name for name in names if re.fullmatch(r"(?!OPENAI_|ANTHROPIC_)\w+", name, re.ASCII))
