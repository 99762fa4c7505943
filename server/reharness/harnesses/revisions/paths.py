"""Follows the strings in Python code to the files that it reads and writes."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

COMPUTED = "\0"  # in a pattern, a part that only the running code knows
MAX_HOPS = 5  # through variables, arguments and return values
MAX_PATTERNS = 32  # at one place in the code. Further ones count as read there.

JOINS = {"join", "joinpath", "Path", "PurePath"}
KEEPS = {"str", "fspath", "abspath", "realpath", "normpath", "expanduser", "resolve", "absolute", "as_posix", "getenv"}
KEEPS |= {"with_name", "sorted", "list"}
LISTS = {"listdir", "scandir", "walk", "iterdir", "glob", "iglob", "rglob"}
READS = {"open", "read_text", "read_bytes"} | LISTS
WRITES = {"write_text", "write_bytes", "touch", "basicConfig", "to_csv", "to_json", "savefig"}
WRITES |= {"FileHandler", "RotatingFileHandler", "TimedRotatingFileHandler", "WatchedFileHandler"}
IGNORES = {"mkdir", "makedirs", "exists", "is_dir", "isdir", "unlink", "remove", "parent", "dirname", "print"}
LOOKUPS = {"get", "pop", "setdefault", "getattr", "hasattr"}  # whose first argument is a key

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class PathUses:
    """What some code does with paths. Each is a glob pattern for the end of a file's or a folder's path."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    mentioned: set[str] = field(default_factory=set)  # kept in a table or the like, for a use that was not followed
    reads_unnamed: bool = False  # it opens or lists a path that no string leads to


def path_uses(modules: Iterable[ast.Module], could_be_path: Callable[[str], bool]) -> PathUses:
    """Follow each string that could be part of a path. Variables are matched by name, which errs towards reading."""
    return _Follower(modules).follow(could_be_path)


class _Follower:
    """Carries each string outwards through the syntax tree, building its pattern, until something uses it."""

    def __init__(self, modules: Iterable[ast.Module]) -> None:
        self._uses = PathUses()
        self._parents: dict[ast.AST, ast.AST] = {}
        self._loads: dict[str, list[ast.expr]] = defaultdict(list)
        self._functions: dict[str, list[Function]] = defaultdict(list)
        self._read: dict[ast.Call, set[str]] = defaultdict(set)
        self._seen: dict[ast.AST, set[str]] = defaultdict(set)
        for node in (node for module in modules for node in ast.walk(module)):
            self._parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                self._loads[_name(node)].append(node)
            elif isinstance(node, Function):
                self._functions[node.name].append(node)

    def follow(self, could_be_path: Callable[[str], bool]) -> PathUses:
        strings = ((node, node.value) for node in self._parents if isinstance(node, ast.Constant))
        queue: list[tuple[ast.AST, str, int]] = [
            (n, s, 0) for n, s in strings if isinstance(s, str) and could_be_path(s)
        ]
        for node, pattern, hops in queue:
            if hops > MAX_HOPS or len(self._seen[node]) >= MAX_PATTERNS:
                self._uses.mentioned.add(pattern)
            elif pattern not in self._seen[node]:
                self._seen[node].add(pattern)
                parent = self._parents[node]
                queue += [(to, built, hops + (to is not parent)) for to, built in self._step(node, parent, pattern)]
        calls = (node for node in self._parents if isinstance(node, ast.Call) and _name(node.func) in READS)
        self._uses.read = {pattern for patterns in self._read.values() for pattern in _most_exact(patterns)}
        self._uses.reads_unnamed = any(map(self._reads_unnamed, calls))
        return self._uses

    def _reads_unnamed(self, call: ast.Call) -> bool:
        owner = _name(call.func.value) if isinstance(call.func, ast.Attribute) else ""
        is_other = owner in ("ast", "webbrowser") or (_name(call.func) == "walk" and owner != "os")
        return not (is_other or _writes(call) or any(node in self._seen for node in ast.walk(call)))

    def _step(self, node: ast.AST, parent: ast.AST, pattern: str) -> Iterator[tuple[ast.AST, str]]:
        """Yield where the path goes from `node` and what it is there, or record its use."""
        match parent:
            case ast.BinOp(left, ast.Div() | ast.Add() as op, right):
                yield parent, _joined([left, right], node, pattern, "/" if isinstance(op, ast.Div) else "")
            case ast.BinOp(op=ast.Mod()):
                yield parent, re.sub(r"%\w", COMPUTED, pattern)
            case ast.JoinedStr(values):
                yield parent, _joined(values, node, pattern, "")
            case ast.FormattedValue() | ast.IfExp() | ast.BoolOp() | ast.keyword():
                yield parent, pattern
            case ast.Attribute(attr=name) if name not in IGNORES:
                yield parent, pattern
            case ast.Call():
                yield from self._call(node, parent, pattern)
            case ast.Assign([target]) | ast.AnnAssign(target) | ast.For(target) | ast.comprehension(target):
                yield from self._variable(_name(target), self._function_around(parent, target), pattern)
            case ast.Return() if function := self._function_around(parent):
                callers = [self._parents[load] for load in self._loads[function.name]]
                yield from ((caller, pattern) for caller in callers if not isinstance(caller, ast.stmt))
                self._uses.mentioned.update([] if callers else [pattern])
            case ast.Dict(keys) if node in keys:
                pass
            case ast.Subscript() | ast.Compare() | ast.Expr() | ast.Attribute():
                pass
            case _:
                self._uses.mentioned.add(pattern)

    def _call(self, node: ast.AST, call: ast.Call, pattern: str) -> Iterator[tuple[ast.AST, str]]:
        name, is_receiver = _name(call.func), node is call.func
        if _writes(call):
            self._uses.written.add(pattern)
        elif name in IGNORES or (name in LOOKUPS and call.args[:1] == [node]):
            return
        elif name in JOINS and not isinstance(node, ast.keyword):
            yield call, _joined([call.func, *call.args], node, pattern, "/")
        elif name in LISTS:
            if "glob" in name:
                pattern = _joined([call.func, *call.args[:1]], node, pattern, "/*" if name == "rglob" else "/")
            self._read[call].add(pattern)
            yield call, pattern
        elif name == "format" and is_receiver:
            yield call, re.sub(r"\{[^{}]*\}", COMPUTED, pattern)
        elif name in KEEPS | LOOKUPS:
            yield call, pattern
        elif self._functions.get(name) and not is_receiver:
            for function in self._functions[name]:
                yield from self._variable(_parameter(function, call, node), function, pattern)
        elif re.search("[./*]", pattern) or re.search("(?i)load|read|dir|open|connect", name):
            self._read[call].add(pattern)
        else:  # a plain word, which a folder may be called by chance
            self._uses.mentioned.add(pattern)

    def _variable(self, name: str, scope: Function | None, pattern: str) -> Iterator[tuple[ast.AST, str]]:
        inside = set(ast.walk(scope)) if scope else None
        loads = [load for load in self._loads[name] if inside is None or load in inside]
        if not loads:  # a library may read it, as with a class's settings
            self._uses.mentioned.add(pattern)
        yield from ((load, pattern) for load in loads)

    def _function_around(self, node: ast.AST, target: ast.AST | None = None) -> Function | None:
        """Find the function that a statement is in. An attribute that it sets outlives the function."""
        while node in self._parents and not isinstance(node, Function):
            node = self._parents[node]
        return node if isinstance(node, Function) and not isinstance(target, ast.Attribute) else None


def _most_exact(patterns: set[str]) -> Iterator[str]:
    """Drop a pattern with an unknown folder where another string, on its way to the same call, has named it."""
    for pattern in patterns:
        rest = pattern.removeprefix(COMPUTED)
        if not rest.startswith("/") or rest == pattern or not any(p.endswith(rest) for p in patterns - {pattern}):
            yield pattern


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _parameter(function: Function, call: ast.Call, argument: ast.AST) -> str:
    if isinstance(argument, ast.keyword):
        return argument.arg or ""
    names = [one.arg for one in (*function.args.posonlyargs, *function.args.args) if one.arg not in ("self", "cls")]
    return next((name for name, given in zip(names, call.args, strict=False) if given is argument), "")


def _writes(call: ast.Call) -> bool:
    if _name(call.func) != "open":
        return _name(call.func) in WRITES
    given = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "mode")]
    return any(isinstance(mode, ast.Constant) and re.fullmatch("[wax][bt]?", str(mode.value)) for mode in given)


def _joined(parts: Sequence[ast.AST], node: ast.AST, pattern: str, separator: str) -> str:
    return separator.join(pattern if part is node else _spelt(part) for part in parts)


def _spelt(node: ast.AST) -> str:
    """Write an expression as a pattern, as far as its own strings go."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(values):
            return "".join(map(_spelt, values))
        case ast.BinOp(left, ast.Div() | ast.Add() as op, right):
            return _spelt(left) + "/" * isinstance(op, ast.Div) + _spelt(right)
        case ast.Call(ast.Name("Path"), [_, *_] as parts):
            return "/".join(map(_spelt, parts))
        case ast.Attribute(value, "glob" | "rglob" | "joinpath"):
            return _spelt(value)
    return COMPUTED
