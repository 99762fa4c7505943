"""The revision in the warm process: imported once if every case can share that import, else once for each case."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import posix
import sys
from types import FunctionType, ModuleType
from typing import Any, Callable

from . import conversation, watch
from .adapt import children, determinism, overlay, sdk_warmup, services, sockets, transport
from .loader import Loader
from .values import describe


class Revision:
    """Imports a revision and runs a case on it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._entrypoint: str = settings["entrypoint"]
        self._roots: list[str] = settings["roots"]
        watched, outside = settings["watched"], settings["services"]
        in_code = {name: kind for name, kind in watched.items() if name.partition(":")[0] not in outside}
        self._loader = Loader(settings["tree"], self._roots, in_code)
        self._script = f"{settings['tree']}/{self._entrypoint}" if ":" not in self._entrypoint else None
        self._words = set(settings["words"])
        self._terminal = conversation.Terminal()
        self._run: Callable[[dict[str, Any]], Any] | None = None
        sys.path[:] = [*settings["path"]]
        sockets.install()
        children.install()
        services.install(outside, watched)
        self._terminal.install()
        self._loader.install(_adapt)

    def import_is_shareable(self, scratch: str) -> bool:
        """Import the revision, and tell whether a fork of this process is as good as a fresh start."""
        before = _footprint(scratch)
        try:
            if self._script:
                self._import_script_modules(self._script)
                return False
            self._load()
        except BaseException:  # each case meets the same fault, and reports it
            return False
        determinism.keep_seeds()
        gc.collect()
        ours = [module for module in list(sys.modules.values()) if self._owns(module)]
        return _footprint(scratch) == before and not _holds_state(ours, scratch, depth=4)

    def libraries(self) -> list[str]:
        """List what is worth loading before the fork: modules by name, and the revision's files by path."""
        return [*sys.modules, *self._loader.imports, *self._loader.compiled]

    def preload(self, libraries: list[str]) -> None:
        """Load the libraries, and run none of the revision's code."""
        ours = {name.removesuffix(".py") for root in self._roots for name in os.listdir(root) if _is_module(root, name)}
        path, sys.path[:] = sys.path[:], [entry for entry in sys.path if entry not in self._roots]
        for name in (*libraries, *self._loader.imports):
            with contextlib.suppress(BaseException):
                if self._loader.owns(name):
                    self._loader.compile(name)
                elif (top := name.partition(".")[0]) not in ours and not self._in_namespace(top):
                    importlib.import_module(name)
        sys.path[:] = path
        sdk_warmup.warm_up(self._words)

    def run(self, job: dict[str, Any]) -> None:
        try:
            determinism.seed_case()
            conversation.finish(output=(self._run or self._load())(job))
        except BaseException as error:
            conversation.finish(error=describe(error, self._loader.tree))

    def _load(self) -> Callable[[Any], Any]:
        self._put_first()
        if self._script:
            main = conversation.as_main(self._loader.compile(self._script), self._package_of(self._script))
            return conversation.runner(main, self._terminal)
        module, _, path = self._entrypoint.partition(":")
        entry: Any = importlib.import_module(module)
        for name in path.split("."):
            entry = getattr(entry() if isinstance(entry, type) and _is_method(entry, name) else entry, name)
        self._run = conversation.runner(entry, self._terminal)
        return self._run

    def _package_of(self, script: str) -> str | None:
        """Find the package of a script, which may use relative imports, as under `python -m`."""
        folder, names = os.path.dirname(script), []
        while self._loader.owns(folder) and os.path.exists(f"{folder}/__init__.py"):
            folder, name = os.path.split(folder)
            names.append(name)
        return ".".join(reversed(names)) or None

    def _put_first(self) -> None:
        sys.path[:0] = self._roots
        for root in self._roots:
            for name in os.listdir(root):  # the revision's settings.py or token.py wins over one that we loaded
                if name.endswith(".py") and not self._owns(sys.modules.get(name[:-3])) and name != "__main__.py":
                    sys.modules.pop(name[:-3], None)
        self._loader.require_watched()

    def _import_script_modules(self, script: str) -> None:
        self._put_first()
        self._loader.compile(script)
        for name in list(self._loader.imports):
            with contextlib.suppress(ImportError):
                importlib.import_module(name)

    def _in_namespace(self, name: str) -> bool:
        return name.startswith("__") or any(map(self._loader.owns, getattr(sys.modules.get(name), "__path__", ())))

    def _owns(self, module: object) -> bool:
        return isinstance(module, ModuleType) and self._loader.owns(str(vars(module).get("__file__")))


def _adapt(module: ModuleType) -> None:
    for part in (overlay, determinism, transport, services, children, watch):
        part.adapt(module)


def _is_module(root: str, name: str) -> bool:
    """Tell a module from a plain folder such as `agents/`, which hides no installed package of that name."""
    return name.endswith(".py") or os.path.exists(f"{root}/{name}/__init__.py")


def _is_method(owner: type, name: str) -> bool:
    found = next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), None)
    return isinstance(found, FunctionType)


def _footprint(scratch: str) -> tuple[object, ...]:
    """Return what a fork would lose or share: threads, open files, files written, and the working folder."""
    threads = sys.modules["threading"].active_count() if "threading" in sys.modules else 1
    descriptors = []
    for fd in range(256):
        with contextlib.suppress(OSError):
            os.fstat(fd)
            descriptors.append(fd)
    entries = sorted((entry.name, entry.is_symlink()) for entry in posix.scandir(scratch))
    return threads, descriptors, entries, os.getcwd()


def _holds_state(values: list[Any], scratch: str, depth: int) -> bool:
    """Tell whether the import kept a random generator, or a path in its own folder such as `Path.home() / ".cache"`."""
    seen: set[int] = set()
    values = [vars(module) for module in values]
    for _ in range(depth):
        values = [value for value in gc.get_referents(*values) if id(value) not in seen]
        seen.update(map(id, values))
        paths = (value for value in values if issubclass(type(value), (str, os.PathLike)))
        if any(scratch in str(path) for path in paths) or any(map(determinism.is_generator, values)):
            return True
        values = [value for value in values if not issubclass(type(value), (ModuleType, type(os.environ)))]
    return False
