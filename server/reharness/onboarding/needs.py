"""What an agent needs around it: an interpreter, an address and settings."""

import ast
import os
import re
import sys
from pathlib import Path

from reharness.onboarding.source import SourceFile, callee, calls_in, texts_in

_OF_A_MODEL = re.compile(r"OPENAI_|ANTHROPIC_|AZURE_OPENAI_(API_KEY|ENDPOINT)|(GEMINI|GOOGLE)_API_KEY")


def find_interpreter(folder: Path) -> str | None:
    """Find the virtual environment in the folder, or at its repository's root, or the active one. None is ours."""
    repository = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)
    settings = [*folder.glob(".venv/pyvenv.cfg"), *sorted(folder.glob("*/pyvenv.cfg"))]
    for environment in (file.parent for file in [*settings, *repository.glob(".venv/pyvenv.cfg")]):
        if (python := environment / "bin" / "python").exists():
            return os.path.relpath(python, folder)
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if active and Path(active).resolve() != Path(sys.prefix).resolve() and Path(active, "bin", "python").exists():
        return str(Path(active, "bin", "python"))
    return None


def find_base_url(modules: list[SourceFile]) -> str | None:
    keywords = (keyword for call in calls_in(module.syntax for module in modules) for keyword in call.keywords)
    texts = (text for keyword in keywords if keyword.arg in ("base_url", "api_base") for text in texts_in(keyword))
    return next((text for text in texts if re.fullmatch(r"https?://[^\s@?]+", text)), None)


def find_settings(modules: list[SourceFile]) -> list[str]:
    """List the environment variables that the agent reads, less the model's key and address."""
    names = set()
    for node in (node for module in modules for node in ast.walk(module.syntax)):
        match node:
            case ast.Subscript(ast.Attribute(attr="environ"), ast.Constant(str(name)), ast.Load()):
                names.add(name)
            case ast.Call(args=[ast.Constant(str(name))]) if callee(node).endswith(("getenv", "environ.get")):
                names.add(name)
    return sorted(name for name in names if re.fullmatch(r"\w+", name, re.ASCII) and not _OF_A_MODEL.match(name))
