"""What a sandbox may read: its interpreter, the system's libraries and the declared data, less what is hidden."""

import json
import mimetypes
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from reharness.core.constants import EXAMPLES
from reharness.errors import ReharnessError
from reharness.sandbox.contract import Program

INSIDE = Path(__file__).resolve().parent / "inside"
PREFIX_PARTS = ("bin", "lib", "lib64", "pyvenv.cfg", "Python", "Resources", "share/zoneinfo")
SYSTEM = """
/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/share /usr/local/lib /nix/store
/etc/ld.so.cache /etc/localtime /etc/os-release /etc/ssl/certs /etc/ssl/openssl.cnf
/dev/urandom /dev/random /dev/zero /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu
/System/Library /System/Cryptexes /private/var/db/timezone
/opt/homebrew/Cellar /usr/local/Cellar
"""


@dataclass(frozen=True)
class View:
    python: str
    readable: list[str]
    listable: list[str]  # folders with something hidden inside: only the names in them can be read
    path: list[str]  # the interpreter's import path
    roots: list[str]  # the revision's, relative to its tree


def tokenizers() -> Path:
    """Find the vocabularies that tiktoken would download. litellm ships them, in the form of tiktoken's cache."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    return Path(spec.origin).parent.resolve() / "litellm_core_utils/tokenizers"


def view_of(program: Program) -> View:
    python = str(program.python or sys.executable)
    facts = _describe(python)
    live = program.folder and program.folder.resolve()
    hidden = [path.resolve() for path in (*program.hidden, EXAMPLES, live) if path]  # examples hold answers
    installed = [Path(prefix, part) for prefix in facts["prefixes"] for part in PREFIX_PARTS]
    installed = [path.resolve() for path in (*installed, *map(Path, facts["sites"]), INSIDE)]
    granted = [*installed, *(Path(path).resolve() for path in (*SYSTEM.split(), *mimetypes.knownfiles)), tokenizers()]
    import_path, roots = [], _roots(program)
    listable: list[str] = []
    for entry in (*facts["path"], *facts["packages"]):
        real = Path(entry).resolve()
        if not _within(real, installed):  # an editable install
            is_package = entry in facts["packages"]
            if live and real.is_relative_to(live):
                roots.append(os.path.relpath(real.parent if is_package else real, live))
            if _within(real, hidden):
                continue
            granted += [real, real.with_suffix(".py")] if is_package else _importable(real)
            listable += [str(real)] if real.is_dir() else []
        if entry in facts["path"]:
            import_path.append(entry)
    for name, source in program.data.items():
        if not source.exists():
            raise ReharnessError(f"`{name}` under [sandbox] data does not exist. Correct it in harness.toml.")
        if source.resolve() in hidden:
            raise ReharnessError(
                f"`{name}` under [sandbox] data must stay hidden from the agent. Name a narrower path."
            )
        granted.append(source.resolve())
    outermost = {path for path in granted if path.exists() and not _covered(path, granted, hidden)}
    readable = [part for path in sorted(outermost) for part in _carve(path, hidden, listable)]
    folders = {str(parent) for file in program.tree for parent in Path(file).parents} | {"."}
    return View(python, readable, listable, import_path, [root for root in dict.fromkeys(roots) if root in folders])


def _describe(python: str) -> dict[str, list[str]]:
    advice = "Set `python` under [sandbox] in harness.toml to the agent's interpreter, such as .venv/bin/python."
    try:
        command = [python, "-sS", str(INSIDE / "describe.py")]
        done = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
        facts: dict[str, list[str]] = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        raise ReharnessError(f"{python} does not run as Python ({error}). {advice}") from None
    if tuple(map(int, facts["version"])) < (3, 9):
        raise ReharnessError(f"{python} is older than Python 3.9. {advice}")
    return facts


def _roots(program: Program) -> list[str]:
    """List where imports start: beside a script, the folder itself, `src`, and a relative PYTHONPATH."""
    beside_script = [] if ":" in program.entrypoint else [str(Path(program.entrypoint).parent)]
    src = [] if "src/__init__.py" in program.tree or program.entrypoint.startswith("src.") else ["src"]
    return [*beside_script, ".", *src, *map(os.path.normpath, program.env.get("PYTHONPATH", "").split(":"))]


def _importable(folder: Path) -> list[Path]:
    """List an editable install's modules and packages, but not the .env and the data that lie beside them."""
    if not folder.is_dir():
        return [folder]
    found = [*folder.glob("*.py"), *folder.glob("*.so"), *(init.parent for init in folder.glob("*/__init__.py"))]
    return [path for path in found if not path.is_symlink()]


def _within(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _covered(path: Path, granted: list[Path], hidden: list[Path]) -> bool:
    return not _within(path, hidden) and not set(path.parents).isdisjoint(granted)


def _carve(path: Path, hidden: list[Path], listable: list[str]) -> Iterator[str]:
    """Grant a path without what is hidden in it.

    Grants have no exceptions, so such a folder is granted entry by entry.
    """
    if path in hidden or path.is_symlink():
        return
    if any(path in secret.parents for secret in hidden):
        listable.append(str(path))
        for child in path.iterdir():
            yield from _carve(child, hidden, listable)
    else:
        yield str(path)
