"""Which of a folder's files the agent reads, and which it might. The rest are no part of a revision."""

import ast
import fnmatch
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from reharness.core.jsonvalues import strings_in
from reharness.core.manifest import Manifest
from reharness.harnesses.revisions.paths import COMPUTED, PathUses, path_uses
from reharness_policies.rules import Tree

MAX_NAME = 200
MAX_SETTINGS_BYTES = 1 << 20
SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".j2", ".jinja", ".jinja2")  # libraries find these by themselves
LOADS_MODULES = {
    "import_module",
    "__import__",
    "iter_modules",
    "walk_packages",
    "spec_from_file_location",
    "run_module",
}
LOGS = GitIgnoreSpec.from_lines(["*.log", "*.log.*", "*.out", "*.pid", "log/", "logs/"])
FOR_DEVELOPERS = GitIgnoreSpec.from_lines(
    """
    .* test/ tests/ test_*.py *_test.py conftest.py *.ipynb readme* changelog* license* dockerfile makefile
    pyproject.toml setup.py setup.cfg tox.ini *.lock requirements*.txt *compose*.y*ml
    """.split()  # noqa: SIM905
)
_PATH_IN_SETTINGS = re.compile(r"[\w*-]*+(?:[./][\w*-]*+)++")
_OUTPUT_SETTING = re.compile(r"^\W*+(?:\w*_)?(?:logs?|logging|out|output)(?:_\w*)?\W*[:=].*", re.I | re.M)


@dataclass(frozen=True)
class Reach:
    """The paths that an agent is known to read, and the wider set that it may."""

    named: frozenset[str]  # the modules that the entry point imports, and the files that these name
    kept: frozenset[str]  # those, and all that the agent or its scorer might read


def reach_of(files: Tree, manifest: Manifest, scorers: Iterable[bytes], inputs: Iterable[str]) -> Reach:
    """Work out the reach from the code. `inputs` are the texts in the owner's cases, which may name files too."""
    folder = _Folder(files)
    effects = [name for effect in manifest.effects for name in (effect.call, *effect.guards)]
    declared = [manifest.entrypoint, *manifest.protect.symbols, *manifest.sandbox.tools, *effects]
    modules = folder.imported(path for name in declared for path in folder.modules_named(name))
    uses = folder.uses(modules.values())
    named = modules.keys() | folder.matching(filter(_is_definite, uses.read))
    named |= {path for path in folder.matching(name for name in uses.read if "*" in name) if "/" not in path}
    named |= folder.matching((name for name in uses.mentioned if "." in name and _is_definite(name)), folders=False)
    named |= folder.named_in_settings(named)

    protected = set(GitIgnoreSpec.from_lines(manifest.protect.paths).match_files(files))
    sections = manifest.model_dump(mode="json", include={"sandbox", "services", "promotion", "denials"})
    settings = list(strings_in(sections))
    kept = named | protected | folder.matching(settings, folders=False)
    kept |= {path for name in settings for path in folder.modules_named(name)}
    kept |= {path for path in files if in_corpus(path, manifest)} | folder.named_exactly(inputs)
    outside = list(map(_parsed, scorers))
    wider = folder.imported([*kept, *(path for code in outside for path in folder.imports_of(code, ""))])
    if any(LOADS_MODULES.intersection(_names_in(code)) for code in wider.values()):
        wider = folder.imported([*wider, *filter(_is_for_agents, files)])
    if outside or wider.keys() != modules.keys():
        uses = folder.uses([*wider.values(), *outside])
    packages = {str(PurePosixPath(path).parent) for path in wider} - {"."}
    unnamed = {path for path in files if uses.reads_unnamed or _is_found_unnamed(path, packages)}
    possible = set(filter(_is_for_agents, unnamed)) | folder.matching(uses.mentioned)
    kept |= wider.keys() | folder.matching(uses.read) | (possible - folder.matching(filter(_is_definite, uses.written)))
    return Reach(frozenset(named), frozenset(kept | folder.named_in_settings(kept)))


def in_corpus(path: str, manifest: Manifest) -> bool:
    return manifest.corpus is not None and PurePosixPath(path).is_relative_to(manifest.corpus)


class _Folder:
    """Looks files up by what code calls them. An import matches under any root, since `sys.path` can change.

    The edit policy resolves an import to one file. Here a missed file would crash the agent, so each candidate counts.
    """

    def __init__(self, files: Tree) -> None:
        self._files = files
        self._parsed: dict[str, ast.Module] = {}
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        self._words: set[str] = set()
        for path in files:
            parts = path.split("/")
            for start in range(len(parts)):
                self._by_ending["/".join(parts[start:])].add(path)
            self._words |= {*parts, PurePosixPath(path).stem, PurePosixPath(path).suffix}

    def named_exactly(self, texts: Iterable[str]) -> set[str]:
        return {path for text in texts for path in self._by_ending.get(text.removeprefix("./"), ())}

    def modules_named(self, name: str) -> set[str]:
        stem = name.partition(":")[0].replace(".", "/")
        found = self.named_exactly([name] if name.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"])
        return set(filter(_is_for_agents, found)) or found

    def imports_of(self, code: ast.Module, path: str) -> Iterator[str]:
        for node in ast.walk(code):
            match node:
                case ast.Import(names):
                    yield from (found for alias in names for found in self.modules_named(alias.name))
                case ast.ImportFrom(module, names, level):
                    package = [*path.split("/")[:-level], module] if level else [module]
                    for name in (None, *(alias.name for alias in names)):
                        yield from self.modules_named(".".join(filter(None, [*package, name])) or "__init__")
                case ast.Constant(str(text)) if len(text) < MAX_NAME and re.fullmatch(r"[\w/-]+([.:]\w+)+", text):
                    yield from self.modules_named(text) or self.modules_named(text.rpartition(".")[0] * _is_class(text))

    def imported(self, paths: Iterable[str]) -> dict[str, ast.Module]:
        """Parse these modules, the packages around them, and all that they import."""
        found: dict[str, ast.Module] = {}
        queue = list(paths)
        for path in queue:
            if path.endswith(".py") and path in self._files and path not in found:
                if path not in self._parsed:
                    self._parsed[path] = _parsed(self._files[path])
                found[path] = self._parsed[path]
                queue += [str(parent / "__init__.py") for parent in PurePosixPath(path).parents if parent.name]
                queue += self.imports_of(found[path], path)
        return found

    def uses(self, modules: Iterable[ast.Module]) -> PathUses:
        def could_be_path(text: str) -> bool:
            parts = [*text.split("/"), "." + text.rpartition(".")[2]] if len(text) < MAX_NAME else []
            is_pattern = re.fullmatch(r"[\w./-]{0,200}\.\w{1,8}", text)  # of a file that is not there yet
            return "\n" not in text and bool(is_pattern or self._words.intersection(filter(None, parts)))

        return path_uses(modules, could_be_path)

    def matching(self, patterns: Iterable[str], folders: bool = True) -> set[str]:
        """Find the files that patterns name, or whose folder they name. A log is found by its own name alone."""
        globs = {glob for glob in map(_as_glob, patterns) if re.search(r"\w", glob) and len(glob) < MAX_NAME}
        exact = self.named_exactly(globs)
        # A path may start above the folder.
        exact |= {rest for glob in globs for rest in _endings(glob) if rest in self._files and "/" in rest}
        globs = {glob for glob in globs if "*" in glob or "?" in glob or glob.rpartition("/")[2] in self._words}
        globs |= {f"{glob}/*" for glob in globs if folders}
        wide = re.compile("|".join(map(fnmatch.translate, sorted(globs))) or "(?!)")
        found = {path for ending, paths in self._by_ending.items() if wide.match(ending) for path in paths}
        return exact | {path for path in found if not LOGS.match_file(path.lower())}

    def named_in_settings(self, paths: Collection[str]) -> set[str]:
        """Find the files that these settings and templates name, and so on from there."""
        found: set[str] = set()
        while paths:
            contents = (self._files[path] for path in paths if path.endswith((*SETTINGS, ".json")))
            texts = (content.decode(errors="replace") for content in contents if len(content) < MAX_SETTINGS_BYTES)
            names = {name for text in texts for name in _PATH_IN_SETTINGS.findall(_OUTPUT_SETTING.sub("", text))}
            fresh = self.matching(names) | {path for name in names for path in self.modules_named(name)}
            paths = {path for path in fresh - found if _is_for_agents(path)}
            found.update(paths)
        return found


def _parsed(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # It may be for a newer Python, so take it to import and read anything.
        return ast.parse("open(__import__(anything))")


def _names_in(code: ast.Module) -> Iterator[str]:
    return (getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(code))


def _is_class(text: str) -> bool:
    return text.rpartition(".")[2][:1].isupper()


def _endings(path: str) -> Iterator[str]:
    return (path[slash.end() :] for slash in re.finditer("/", path))


def _as_glob(pattern: str) -> str:
    parts = [part for part in pattern.split("/") if part not in ("", ".", "..", "**")]
    while parts[1:] and parts[0] == COMPUTED:
        del parts[0]
    return re.sub(r"\*+", "*", "/".join(parts).replace(COMPUTED, "*"))


def _is_definite(pattern: str) -> bool:
    """Tell a pattern that names its files from one that gives only an ending, as `f"{name}.json"` does."""
    return not re.fullmatch(r"[*/]*(\.\w+)?", _as_glob(pattern))


def _is_for_agents(path: str) -> bool:
    return not (FOR_DEVELOPERS.match_file(path.lower()) or LOGS.match_file(path.lower()))


def _is_found_unnamed(path: str, packages: Collection[str]) -> bool:
    """Tell whether a library could load this file by convention: as settings, or as a package's data."""
    in_package = not path.endswith(".py") and any(str(parent) in packages for parent in PurePosixPath(path).parents)
    return in_package or path.endswith(SETTINGS)
