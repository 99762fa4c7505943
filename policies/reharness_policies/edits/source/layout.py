"""Which file each import means, and so which modules an entry point reaches."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import PurePosixPath

from reharness_policies.edits.source.memory import cached_method
from reharness_policies.edits.source.modules import Module
from reharness_policies.rules import Tree

_DOTTED = re.compile(r"\w+(\.\w+)+(:[\w.]+)?|\w+:[\w.]+")


class Layout:
    def __init__(self, tree: Tree, entrypoint: str, also: Iterable[str], parsed: Mapping[str, Module]) -> None:
        """`also` lists files or modules to load whether or not they are imported; `parsed` holds modules to reuse."""
        self.tree, self.entrypoint, self._parsed = tree, entrypoint, parsed
        self.modules: dict[str, Module] = {}
        self.broken: dict[str, SyntaxError] = {}
        self._folders = {path[: match.start()] for path in tree for match in re.finditer("/", path)}
        self.roots = ["", "src/"]
        self.entry = entrypoint if entrypoint in tree else self.file_of(entrypoint.partition(":")[0])
        folder = PurePosixPath(self.entry or "").parent
        if folder.name:
            self.roots.insert(0 if entrypoint in tree else 2, f"{folder}/")
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._load([self.entry or ""])
        self.reached = frozenset(self.modules) | frozenset(self.broken)
        self._load([name if name in tree else self.file_of(name) or "" for name in also])

    def file_of(self, dotted: str) -> str | None:
        for root in self.roots:
            if found := self._file_at(root + dotted.replace(".", "/")):
                return found
        return None

    def _file_at(self, stem: str) -> str | None:
        return next((p for p in (f"{stem}/__init__.py".lstrip("/"), f"{stem}.py") if p in self.tree), None)

    @cached_method
    def locate(self, importer: str, module: str) -> str:
        """A module as "/folder/stem" when it is in the tree, else by its own dotted name."""
        name = module.lstrip(".")
        stem = name.replace(".", "/")
        if level := len(module) - len(name):
            return "/" + "/".join([*importer.split("/")[:-level], stem]).strip("/")
        first = stem.partition("/")[0]
        for root in self.roots:
            if self._file_at(root + first) or self._file_at(root + stem):
                return f"/{root}{stem}"
        for root in self.roots:
            if root + stem in self._folders and any(
                p.startswith(f"{root}{stem}/") and p[-3:] == ".py" for p in self.tree
            ):
                return f"/{root}{stem}"
        return module

    @cached_property
    def outside_packages(self) -> set[str]:
        """The libraries that the modules import."""
        places = (self.locate(path, i.module) for path, module in self.modules.items() for i in module.imported)
        return {place.partition(".")[0] for place in places if not place.startswith("/")}

    def module_name(self, path: str) -> str:
        root = "src/" if path.startswith("src/") and not (self.entry and "src/__init__.py" in self.tree) else ""
        for folder in self.roots:
            if folder not in ("", "src/") and path.startswith(folder) and folder + "__init__.py" not in self.tree:
                root = folder if self.roots[0] == folder else root
        return path.removeprefix(root).removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def _load(self, paths: list[str]) -> None:
        while paths:
            path = paths.pop()
            if path in self.modules or path in self.broken or path not in self.tree:
                continue
            module = self._parsed.get(path)
            try:
                if module is None or module.source != self.tree[path]:
                    module = Module(path, self.tree[path], module)
            except SyntaxError as error:
                self.broken[path] = error
                continue
            self.modules[path] = module
            paths += [f"{folder}/__init__.py" for folder in PurePosixPath(path).parents if folder.name]
            for imported in module.imported:
                if imported.name and imported.alias != imported.name:
                    self._aliases[imported.name].add(imported.alias)
                place = self.locate(path, imported.module)
                if place.startswith("/"):
                    paths += [self._file_at(stem) or "" for stem in (place[1:], f"{place}/{imported.name}".lstrip("/"))]
            if "import_module" in module.mentions:
                paths += [path for text in module.quoted for path in self._named_by(text)]

    def _named_by(self, text: str) -> list[str]:
        """The modules that a string such as "package.module.Class" would load."""
        if len(text) > 200 or not _DOTTED.fullmatch(text):
            return []
        names = (text.partition(":")[0], text.rpartition(".")[0])
        return [path for name in names if name and (path := self.file_of(name))]
