"""`reharness init`: a manifest for an agent that exists. Its code is read and never run."""

import ast
import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import tomlkit
from jinja2 import Environment, StrictUndefined

from reharness.core.atomic import create_files
from reharness.core.manifest import MANIFEST, Executor, Limits, Manifest, parse_manifest
from reharness.errors import ReharnessError
from reharness.harnesses.cases.records import CSV_SUFFIXES, JSON_SUFFIXES
from reharness.harnesses.revisions.folder import read_tree
from reharness.harnesses.revisions.listing import list_files
from reharness.onboarding import handlers
from reharness.onboarding.entries import EntryPoint, find_entries
from reharness.onboarding.interrupts import INTERRUPT, always_pauses_before
from reharness.onboarding.models import DEFAULT_MODEL, default_model, doubts_about, find_model_setting, find_models
from reharness.onboarding.needs import find_base_url, find_interpreter, find_settings
from reharness.onboarding.source import Function, Project, SourceFile, methods_of
from reharness.onboarding.starters import starter_cases
from reharness_policies.edits import Protection, analyse
from reharness_policies.edits.patterns.names import is_action
from reharness_policies.edits.source.caching import without_collecting
from reharness_policies.rules import Tree

MAX_SUGGESTIONS = 25
DRIVER = "reharness_driver.py"
DRIVER_SOURCE = """\
# Written by `reharness init`: a case has one input, and {entry.name} takes several.
from {entry.module.name} import {entry.name} as agent


def answer(request{takes}):
    return agent(**request{passes})
"""
LANGUAGES = {
    **dict.fromkeys((".ts", ".tsx", ".mts"), "TypeScript"),
    **dict.fromkeys((".js", ".jsx", ".mjs"), "JavaScript"),
    **{".go": "Go", ".rs": "Rust", ".java": "Java", ".kt": "Kotlin", ".cs": "C#", ".rb": "Ruby", ".php": "PHP"},
}
CASE_FILES = [f"cases{suffix}" for suffix in JSON_SUFFIXES + CSV_SUFFIXES]


@dataclass(frozen=True)
class InitResult:
    manifest: Manifest
    protection: Protection
    written: list[str]
    to_check: list[str]


@without_collecting()
def init(
    folder: Path, entrypoint: str | None = None, model: str | None = None, api_base: str | None = None
) -> InitResult:
    folder = folder.expanduser().resolve()
    if folder.is_file():
        raise ReharnessError(f"{folder} is a file. Name its folder, and the file or its function as --entrypoint.")
    if not folder.is_dir():
        raise ReharnessError(f"{folder} is not a folder. Name your agent's folder, or start one with --template.")
    _refuse_to_overwrite(folder / MANIFEST)
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.name).strip("-_.")[:64] or "agent"
    tree = read_tree(folder, Manifest(name=name, task="", entrypoint="a:b", executor=Executor(model=DEFAULT_MODEL)))
    project = Project(tree)
    entries = [] if entrypoint else find_entries(project)
    if not entries and not entrypoint:
        _refuse_other_languages(folder, project)
    entry = _choose(project, entries, entrypoint)
    modules = project.imported_by(entry.module)
    models = find_models(modules)
    executor, to_check = _choose_executor(model, models, tree, modules)
    for served in dict.fromkeys([executor, *([] if model else models.values())]):
        to_check += [] if api_base and served.startswith("openai/") else doubts_about(served)
    case_file = next((path for path in CASE_FILES if (folder / path).exists()), None)
    others = [str(other) for other in entries[1:5] if other.merit >= min(3, entry.merit)]
    files, driver = {}, None
    if entry.parameters or entry.route:
        driver = replace(entry.module, path=PurePosixPath(entry.module.path).with_name(DRIVER).as_posix())
        _refuse_to_overwrite(folder / driver.path)
        takes, passes = (", ctx", ", ctx=ctx") if "ctx" in entry.parameters else ("", "")
        source = handlers.DRIVER_SOURCE if entry.route else DRIVER_SOURCE
        files[driver.path] = source.format(entry=entry, route=entry.route, takes=takes, passes=passes)
    purpose = (ast.get_docstring(entry.module.syntax) or "Answer the user.").split("\n\n")[0]
    from_subfolder = entry.kind != "script" and project.neighbours(entry.module)
    settings = {
        "name": name,
        "task": "".join(filter(str.isprintable, " ".join(purpose.split())))[:400],
        "entrypoint": f"{driver.name}:answer" if driver else str(entry),
        "protected": list(files),
        "import_root": entry.module.path.rpartition("/")[0] if from_subfolder else None,
        "others": others,
        "cases": case_file or CASE_FILES[0],
        "model": executor,
        "routes": {a: served for a, served in models.items() if served != executor and (not model or "embed" in a)},
        "api_base": api_base,
        "seen_base": find_base_url(modules),
        "limits": Limits(),
        "python": find_interpreter(folder),
        "settings": find_settings(modules),
        "suspects": [],
        "declared": "",
        "detected": [],
        "suggested": [],
    }
    manifest = parse_manifest(_render(settings))
    tree = tree | {path: text.encode() for path, text in files.items()}
    protection = analyse(tree, manifest.rules(), parsed=project.layout.parsed)
    if declared := _effects_behind_interrupts(modules, protection):
        settings["declared"] = declared
        manifest = parse_manifest(_render(settings))
        protection = analyse(tree, manifest.rules(), parsed=project.layout.parsed)
    suspects = _unprotected_actions(modules, protection)

    if not case_file:
        files[CASE_FILES[0]] = starter_cases(entry, modules, protection)
    detected = [entry for entry in protection.listed if not entry.is_suggestion]
    suggested = protection.listed[len(detected) :][:MAX_SUGGESTIONS]
    files[MANIFEST] = _render({**settings, "detected": detected, "suggested": suggested, "suspects": suspects})
    create_files(folder, files)
    to_check += protection.problems
    if suspects:
        to_check.append(f"If these change anything, list them under [[effects]]: {', '.join(suspects)}")
    if others:
        to_check.append(f"The entry point is a guess. Also found: {', '.join(others)}")
    return InitResult(manifest, protection, list(files), to_check)


def _refuse_other_languages(folder: Path, project: Project) -> None:
    manifest = Manifest(name="agent", task="", entrypoint="a:b", executor=Executor(model=DEFAULT_MODEL))
    counts = Counter(LANGUAGES.get(PurePosixPath(path).suffix) for path in list_files(folder, manifest))
    for language, count in counts.most_common(2):
        if language and count > len(project.modules) + len(project.unparsed):
            raise ReharnessError(
                f"{folder} is written in {language}, and Reharness runs and revises only Python agents. If a part of "
                "it is a Python agent, name that folder, or pass --entrypoint."
            )


def _refuse_to_overwrite(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise ReharnessError(f"{path} exists, so nothing was written. To start again, delete it first.")


def _render(settings: dict[str, Any]) -> str:
    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["toml"] = lambda text: json.dumps(text, ensure_ascii=False)  # a JSON text is TOML too
    environment.filters["line"] = lambda text: "".join(filter(str.isprintable, text))[:160]  # for a comment
    template = Path(__file__).with_name(f"{MANIFEST}.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(settings)


def _choose(project: Project, entries: list[EntryPoint], wanted: str | None) -> EntryPoint:
    if wanted is None and entries:
        return entries[0]
    if wanted is not None:
        place, _, name = wanted.removeprefix("./").partition(":")
        for module in project.modules.values():
            if place in (module.name, module.path):
                known = (entry for entry in find_entries(project, module) if entry.name == name)
                if entry := next(known, None):
                    return entry
                if not name or _may_be_called(module, name):
                    return EntryPoint("function" if name else "script", module, name)
        entries = find_entries(project)
    problem = f"{wanted!r} is no function, script or agent of this folder" if wanted else "No agent was found"
    found = f" Found: {', '.join(map(str, entries[:10]))}." if entries else ""
    unparsed = f" These files could not be parsed: {', '.join(project.unparsed[:10])}." if project.unparsed else ""
    raise ReharnessError(
        f"{problem}. Pass --entrypoint with module:function, module:Class.method, module:agent_object or script.py."
        f"{found}{unparsed}"
    )


def _may_be_called(module: SourceFile, name: str) -> bool:
    owner, _, method = name.partition(".")
    if isinstance(definition := module.definitions.get(owner), ast.ClassDef):
        return bool(method) and (method in methods_of(definition) or bool(definition.bases))
    return owner in (*module.definitions, *module.assignments)


def _choose_executor(
    wanted: str | None, models: dict[str, str], tree: Tree, modules: list[SourceFile]
) -> tuple[str, list[str]]:
    """Choose the model, and list what its owner should check."""
    if wanted:
        return wanted, []
    if served := next((served for served in models.values() if "embed" not in served), None):
        return served, []
    if setting := find_model_setting(tree, modules):
        return setting[0], [f"The model is a guess, from {setting[1]}."]
    default = default_model(modules)
    return default, [f"No model's name was found in the code, so {default} stands in. Set `model` in {MANIFEST}."]


def _effects_behind_interrupts(modules: list[SourceFile], protection: Protection) -> str:
    """Write as TOML the effects for which LangGraph's pause can be a guard without raising a false breach."""
    effects = [
        {"call": effect.call, "guards": [*effect.guards, INTERRUPT]}
        | ({} if effect.returns is None else {"returns": effect.returns})
        for effect in protection.effects
        if always_pauses_before(effect.call.partition(":")[2], modules)
    ]
    return tomlkit.dumps({"effects": effects}) if effects else ""


def _unprotected_actions(modules: list[SourceFile], protection: Protection) -> list[str]:
    """List functions with names like `send_email` that stand behind no check, so the policy does not count them."""
    known = {entry.name for entry in protection.listed} | {effect.call for effect in protection.effects}
    named = [
        f"{module.name}:{name}"
        for module in modules
        for name, definition in module.definitions.items()
        if isinstance(definition, Function) and is_action(name)
    ]
    return [call for call in named if call not in known][:10]
