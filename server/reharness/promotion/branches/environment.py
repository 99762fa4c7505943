"""Refuses a comparison in which the base would run with some of the change, so that its effect could not show."""

import os
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reharness.app import App
from reharness.core.git import git
from reharness.core.harness import Harness
from reharness.errors import ReharnessError
from reharness.evaluation.sandbox_pool import program_of
from reharness.sandbox.view import view_of

# The group is the folder of the project whose dependencies the file lists.
DEPENDENCIES = re.compile(
    r"(.*?/|)(?:(?:requirements|constraints)(?![^/]*/?[^/]*(?<![a-z])(?:dev|test|docs?\b|lint))(?:/?[^/]*)\.(?:txt|in)"
    r"|(?:uv|poetry|pdm|pixi|Pipfile)\.lock|pylock[^/]*\.toml|Pipfile|pyproject\.toml|setup\.(?:py|cfg)"
    r"|environment\.ya?ml|\.python-version)"
)


def require_base_unchanged(app: App, harness: Harness, commit: str) -> None:
    folder, manifest = harness.folder, harness.manifest

    def places(paths: Iterable[str]) -> list[Path]:
        return [Path(os.path.normpath(folder / path)) for path in paths]

    top = Path(git(folder, "rev-parse", "--show-toplevel"))
    names = list(filter(None, git(top, "diff", "--name-only", "--no-renames", "-z", commit, "--").split("\0")))
    shared, reserved = places(manifest.sandbox.data), places(manifest.reserved())
    if manifest.sandbox.python and not harness.live_python:
        [python] = places([manifest.sandbox.python])
        shared.append(python if folder.is_relative_to(python.parent.parent) else python.parent.parent)
    if not all((top / name).is_relative_to(folder) for name in names):
        with suppress(ReharnessError):  # the run reports an interpreter that does not work
            shared += map(Path, view_of(program_of(app, harness, None)).readable)  # with its editable installs
    for name in names:
        path, shown = top / name, os.path.relpath(top / name, folder)
        is_shared = any(path.is_relative_to(place) or place.is_relative_to(path) for place in shared)
        if is_shared and not any(map(path.is_relative_to, reserved)):
            raise ReharnessError(
                f"This change edits {shown}, which both sides would get through [sandbox] `data` or `python`, so its "
                "effect cannot show. Take it out of `data` on the base, or pass --base-python with an environment "
                "that holds the base's copy."
            )
        if not harness.live_python and _changes_dependencies(top, name, folder, commit):
            raise ReharnessError(
                f"This change edits the dependencies in {shown}, and both sides would run with the same ones. Install "
                "the base's in an environment of their own, and pass its interpreter as --base-python."
            )


def _changes_dependencies(top: Path, name: str, folder: Path, commit: str) -> bool:
    found = DEPENDENCIES.fullmatch(name)
    if not found or not folder.is_relative_to(top / found[1]):
        return False
    if name.endswith("pyproject.toml"):
        with suppress(OSError, ValueError):
            return _required(git(top, "show", f"{commit}:{name}", check=False)) != _required((top / name).read_text())
    return True


def _required(pyproject: str) -> list[object]:
    settings = tomllib.loads(pyproject)
    project, tools = settings.get("project", {}), settings.get("tool", {})
    declared = (project.get(key) for key in ("dependencies", "optional-dependencies", "requires-python"))
    return [*declared, tools.get("uv"), tools.get("poetry", {}).get("dependencies")]
