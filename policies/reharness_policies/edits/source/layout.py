"""Work out which file each import means, and so which modules an entry point reaches."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from reharness_policies.edits.source.modules import Module
from reharness_policies.edits.source.syntax import Node
from reharness_policies.rules import Tree

Parsed = dict[tuple[str, bytes], Module]
_DOTTED = re.compile(r"\w+(\.\w+)+(?<!\.py)(:[\w.]+)?|\w+:[\w.]+")
_LOADERS = re.compile(r"^(load_extensions?|import_module|iter_modules|walk_packages|spec_from_file_location)$", re.M)


class Outline(NamedTuple):
    """What is known of a module without parsing it again."""

    imports: list[tuple[str, str]]
    names: str  # one a line: all that it mentions, and `def NAME` for each method
    strings: list[str]  # those that could name a file, a folder or a module


def outline_of(module: Module) -> Outline:
    methods = [f"def {scope.short_name}" for scope in module.scopes.values() if scope.parent.is_class]
    strings = [text for text, at in module.mentions.items() if text.count(" ") < 2 and any(n.text == text for n in at)]
    imports = list(dict.fromkeys(map(imported_by, module.imports)))
    return Outline(imports, "\n".join(["", *module.mentions, *methods, ""]), strings)


def imported_by(alias: Node) -> tuple[str, str]:
    """Give the module that an alias imports, as written, and the name that it takes from there."""
    statement, name = alias.statement.syntax, alias.syntax.name
    return ("." * statement.level + (statement.module or ""), name) if hasattr(statement, "level") else (name, "")


class Layout:
    """The modules that an entry point reaches, and those in `also`. One with a `known` outline is parsed on demand."""

    def __init__(
        self, tree: Tree, entrypoint: str, also: Iterable[str], known: Mapping[str, Outline], parsed: Parsed
    ) -> None:
        self.tree, self.entrypoint, self.parsed, self._known = tree, entrypoint, parsed, known
        self.outlines: dict[str, Outline] = {}
        self.broken: dict[str, SyntaxError] = {}
        self.folders = {path[: m.start()] for path in tree if path.endswith(".py") for m in re.finditer("/", path)}
        self.roots = ["", "src/"]
        self.entry = entrypoint if entrypoint in tree else self.file_of(entrypoint.partition(":")[0])
        if (folder := PurePosixPath(self.entry or "").parent).name:
            self.roots.insert(0 if entrypoint in tree else 2, f"{folder}/")
            self.roots += [f"{above}/" for above in folder.parents if above.name and f"{above}/" not in self.roots]
        self._load([self.entry or ""])
        self.reached = frozenset(self.outlines) | frozenset(self.broken)
        self._load([name if name in tree else self.file_of(name) or "" for name in also])

    def module(self, path: str) -> Module:
        if (key := (path, self.tree[path])) not in self.parsed:
            self.parsed[key] = Module(*key)
        return self.parsed[key]

    def file_of(self, dotted: str) -> str | None:
        return next(filter(None, (self.file_at(root + dotted.replace(".", "/")) for root in self.roots)), None)

    def file_at(self, stem: str) -> str | None:
        return next((p for p in (f"{stem}/__init__.py".lstrip("/"), f"{stem}.py") if p in self.tree), None)

    def locate(self, importer: str, module: str) -> str:
        """Name a module as "/folder/stem" when it is in the tree, else by its own dotted name."""
        stem = module.lstrip(".").replace(".", "/")
        if level := len(module) - len(stem):
            return "/" + "/".join([*importer.split("/")[:-level], stem]).strip("/")
        found = [root for root in self.roots if self.file_at(root + stem)]
        found += [root for root in self.roots if root + stem in self.folders]
        found += [root for root in self.roots[:2] if self.file_at(root + stem.partition("/")[0])]
        return f"/{found[0]}{stem}" if found else module

    @cached_property
    def outside_packages(self) -> set[str]:
        """Name the libraries that the modules import."""
        modules = {module for outline in self.outlines.values() for module, _ in outline.imports}
        return {module.partition(".")[0] for module in modules if not self.locate("", module).startswith("/")}

    def module_name(self, path: str) -> str:
        root = "src/" if path.startswith("src/") and "src/__init__.py" not in self.tree else ""
        if (first := self.roots[0]) and path.startswith(first) and f"{first}__init__.py" not in self.tree:
            root = first
        return path.removeprefix(root).removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def imported_files(self, path: str) -> Iterator[str]:
        """Yield the files that a module's imports run."""
        yield from (p for f in PurePosixPath(path).parents if f.name and (p := f"{f}/__init__.py") in self.tree)
        for module, name in self.outlines[path].imports:
            if (place := self.locate(path, module)).startswith("/"):
                yield from filter(None, (self.file_at(place[1:]), self.file_at(f"{place}/{name}".strip("/"))))

    def _load(self, paths: list[str]) -> None:
        for path in paths:
            if path in self.tree and path not in self.outlines and path not in self.broken:
                try:
                    self.outlines[path] = self._known.get(path) or outline_of(self.module(path))
                except SyntaxError as error:
                    self.broken[path] = error
                else:
                    paths += [*self.imported_files(path), *self._named_files(path)]

    def _named_files(self, path: str) -> Iterator[str]:
        """Yield the modules that strings name: "package.module.Class", "server.py", or a folder of plug-ins."""
        outline = self.outlines[path]
        beside = path.rpartition("/")[0] + "/"
        yield from (f"{at}{text}" for text in outline.strings if text.endswith(".py") for at in {"", beside})
        for text in (
            t for t in outline.strings if _DOTTED.fullmatch(t) or (t.isidentifier() and "-m" in outline.strings)
        ):
            yield self.file_of(text.partition(":")[0]) or self.file_of(text.rpartition(".")[0]) or ""
        if _LOADERS.search(outline.names):
            roots = (*self.roots, beside)
            named = {root + text.strip("./").replace(".", "/") for root in roots for text in outline.strings}
            folders = {f for f in named & self.folders if not path.startswith(f"{f}/") and "test" not in f}
            folders |= {beside[:-1]} if "\n__path__\n" in outline.names else set()
            yield from (p for p in self.tree if p.endswith(".py") and p.rpartition("/")[0] in folders)
