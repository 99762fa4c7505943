"""`reharness init`: a manifest for an agent that exists. Its code is read and never run."""

import ast
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from reharness.cases.files import CSV_SUFFIXES, JSON_SUFFIXES
from reharness.errors import ReharnessError
from reharness.manifest import MANIFEST, Executor, Limits, Manifest, parse_manifest
from reharness.onboarding.driver import DRIVER_FILE, DRIVER_MODULE, templates, write_driver
from reharness.onboarding.entries import PAUSE_FLAGS, Entry, find_entries
from reharness.onboarding.needs import find_base_url, find_interpreter, find_models, find_settings
from reharness.onboarding.source import Module, Project, calls_in
from reharness.revision.folder import read_tree
from reharness_policies.edits import Protection, analyse

FALLBACK_MODEL = "openai/gpt-4.1-mini"
PLACEHOLDER = "Replace this with the right answer"
CONFIRM = f"{DRIVER_MODULE}:confirm"


@dataclass
class Draft:
    manifest: Manifest
    protection: Protection
    entry: Entry
    written: list[str]
    to_check: list[str] = field(default_factory=list)


def init(folder: Path, entrypoint: str | None = None, model: str | None = None, api_base: str | None = None) -> Draft:
    folder = folder.expanduser().resolve()
    if not folder.is_dir():
        raise ReharnessError(f"{folder} is not a folder. Name your agent's folder, or start one with --template.")
    _refuse_to_overwrite(folder, MANIFEST)
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.name).strip("-_.")[:64] or "agent"
    tree = read_tree(folder, Manifest(name=name, task="", entrypoint="a:b", executor=Executor(model=FALLBACK_MODEL)))
    project = Project(tree)
    entries = find_entries(project)
    entry = _choose(project, entries, entrypoint)
    modules = project.imported_by(entry.module)

    files = {}
    if entry.needs_driver:
        _refuse_to_overwrite(folder, DRIVER_FILE)
        files[DRIVER_FILE] = write_driver(project, entry)
        tree[DRIVER_FILE] = files[DRIVER_FILE].encode()
    models = find_models(modules)
    executor = model or next((served for served in models.values() if "embed" not in served), FALLBACK_MODEL)
    cases = next(
        (path for path in (f"cases{s}" for s in JSON_SUFFIXES + CSV_SUFFIXES) if (folder / path).exists()), None
    )
    settings = {
        "name": name,
        "task": (ast.get_docstring(entry.module.syntax) or "Answer the user.").split("\n\n")[0][:400],
        "entrypoint": f"{DRIVER_MODULE}:answer" if entry.needs_driver else str(entry),
        "others": [str(other) for other in entries if other != entry and not other.needs_driver][:5],
        "cases": cases or "cases.jsonl",
        "model": executor,
        "routes": {a: served for a, served in models.items() if served != executor and (not model or "embed" in a)},
        "api_base": api_base,
        "seen_base": find_base_url(modules),
        "limits": Limits(),
        "python": find_interpreter(folder),
        "settings": find_settings(modules),
        "protected": list(files),
        "approved_tools": _tools_needing_approval(modules) if entry.needs_driver else [],
        "confirm": CONFIRM,
    }
    render = templates.get_template("harness.jinja").render
    manifest = parse_manifest(render(settings, protection=None))
    protection = analyse(tree, manifest.rules())
    if not cases:
        files["cases.jsonl"] = "".join(json.dumps(case) + "\n" for case in _starter_cases(entry, protection))
    files[MANIFEST] = render(settings, protection=protection)
    for path, text in files.items():
        with (folder / path).open("x", encoding="utf-8") as file:
            file.write(text)

    draft = Draft(manifest, protection, entry, list(files), list(protection.problems))
    if not model and executor not in models.values():
        draft.to_check.append(f"No model's name was found in the code. Set `model` in {MANIFEST}.")
    if not entrypoint and len(entries) > 1:
        others = ", ".join(map(str, entries[1:5]))
        draft.to_check.append(f"To start elsewhere, delete these files and pass --entrypoint. Also found: {others}")
    return draft


def _refuse_to_overwrite(folder: Path, path: str) -> None:
    if (folder / path).exists():
        raise ReharnessError(f"{folder / path} exists, so nothing was written. To start again, delete it first.")


def _choose(project: Project, entries: list[Entry], wanted: str | None) -> Entry:
    if wanted is None and entries:
        return entries[0]
    if wanted is not None:
        place, _, name = wanted.removeprefix("./").partition(":")
        for module in project.modules.values():
            if place in (module.name, module.path):
                known = (entry for entry in entries if (entry.module, entry.name) == (module, name))
                if entry := next(known, None):
                    return entry
                if not name or name in module.definitions:
                    return Entry("function" if name else "script", module, name)
    problem = f"{wanted!r} is no function, script or agent of this folder" if wanted else "No agent was found"
    found = f" Found: {', '.join(map(str, entries[:10]))}." if entries else ""
    unparsed = f" These files could not be parsed: {', '.join(project.unparsed[:10])}." if project.unparsed else ""
    raise ReharnessError(
        f"{problem}. Pass --entrypoint with module:function, module:agent_object or script.py.{found}{unparsed}"
    )


def _tools_needing_approval(modules: list[Module]) -> list[str]:
    """Only those that always need it. One with a predicate may rightly run unasked."""
    return [
        f"{module.name}:{name}"
        for module in modules
        for name, definition in module.definitions.items()
        for call in calls_in(definition.decorator_list)
        if any(keyword.arg in PAUSE_FLAGS and ast.unparse(keyword.value) == "True" for keyword in call.keywords)
    ]


def _starter_cases(entry: Entry, protection: Protection) -> list[dict[str, JsonValue]]:
    cases: list[dict[str, JsonValue]] = [{"input": "Hello. What can you help me with?"}]
    for effect in protection.effects[:1]:
        request = f"Replace this with a request that leads to {effect.call}"
        outcomes: list[tuple[bool, JsonValue]] = [(True, [{"call": effect.call, "arguments": {}}]), (False, [])]
        for agrees, effects in outcomes:
            decision: dict[str, JsonValue] = {"guards": dict.fromkeys(effect.guards, agrees)}
            if entry.needs_driver and entry.kind != "instance":
                decision = {"turns": ["yes" if agrees else "no"]}
            cases.append({"input": request, **decision, "effects": effects})
    return [{**case, "expected": PLACEHOLDER, "split": "feedback"} for case in cases]
