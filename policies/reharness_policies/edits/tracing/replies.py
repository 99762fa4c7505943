"""Tell the code that only reads a model's reply. Ahead of every check it is free: the model could have said as much."""

import ast
import re
from collections.abc import Callable

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import arguments, calls_any, calls_of, dispatches
from reharness_policies.edits.source.syntax import Ref, Scope, Step, Symbol, last_name, links, string_of
from reharness_policies.edits.tracing.pins import HEAD_ONLY, Why
from reharness_policies.edits.tracing.sites import Sites

_LIBRARY = re.compile(
    r"(json|re|textwrap|shlex)(\.\w+)*|ast(\.literal_eval)?|collections\.Counter"
    r"|builtins\.(str|int|float|dict|list|tuple|len|isinstance|enumerate|range|reversed|next|iter|max|set|"
    r"\w*Error|Exception)"
)
_METHODS = {*dir(str), *dir(re.Pattern), *dir(re.Match), "get", "items", "append", "raw_decode", "most_common"}

Path = tuple[str, ...]  # a variable, then the attributes and keys that are read from it


class Reading:
    """How one variable is made from a model's reply. Where `is_plain`, nothing else has a say in it."""

    def __init__(self, sites: Sites, symbol: Symbol, bindings: list[Step], entry: ast.expr | None = None) -> None:
        """`entry` is the value, where the one binding writes it into a graph's state."""
        self._sites, self._program, self._name, self.bindings = sites, sites.program, symbol.name, bindings
        self._seen: set[Symbol | Scope] = {symbol}
        self._steps: list[Step] = []
        self._reads: set[Path] = set()
        self._sources: dict[Ref, Path] = {}  # the parts of the reply that it starts from, unless it asks by itself
        self._asks = False
        self.is_plain = all(self._assigns(step, entry) for step in bindings) and (self._asks or bool(self._sources))

    def pin(self, why: Why) -> None:
        """Keep which parts of the reply it is made from, but not how."""
        text = f"{self._name} is a model's reply {sorted(set(self._sources.values()))}"
        self._sites.pins.add(self.bindings[0], text, why, ordered=False, node=HEAD_ONLY)
        for ref in self._sources:
            self._sites.pins.need_ref(ref, why, deep=False)

    def has_rival(self, other_readings: set[Step]) -> bool:
        """Whether protected code reads the same part of the reply by another way, so that the two could disagree."""
        pins = self._sites.pins
        for step in (step for step in self.bindings[0].scope.steps if step not in self._steps):
            for ref in step.refs.values():
                if ref.base or ref.stores or ref.name == self._name:
                    continue
                is_used = ref in pins.followed or (
                    step in other_readings and not any(pins.is_model_call(step, n) for n in step.climb(ref.node))
                )
                path = _path_of(ref) if is_used else ()
                overlaps = path and any(own[: len(path)] == path[: len(own)] for own in self._reads)
                if overlaps and (len(path) > 1 or not self._only_leaves(step)):
                    return True
        return False

    def _only_leaves(self, step: Step) -> bool:
        """Whether a step only looks for the model's last answer, or for a reply that is of no use."""
        block = [inner for inner in step.inside if (step, "body") in inner.ancestors]
        is_way_out = isinstance(step.node, ast.If) and block[-1].is_exit
        return is_way_out and self._sites.gate_steps.isdisjoint([step, *block]) and not any(map(self._runs, block))

    def _runs(self, step: Step) -> bool:
        return dispatches(self._program, step) or calls_any(self._program, step, self._sites.carriers)

    def _assigns(self, step: Step, value: ast.expr | None = None) -> bool:
        self._steps.append(step)
        value = value or (step.node.value if isinstance(step.node, (ast.Assign, ast.AnnAssign)) else None)
        return (
            value is not None and not _follows_check(self._sites, step) and self._is_tidy(step, value, self._variable)
        )

    def _variable(self, ref: Ref, symbol: Symbol) -> bool:
        path, bindings = _path_of(ref), self._program.bindings(symbol)
        self._reads.add(path)
        if symbol in self._seen:
            return True
        if len(path) == 1 and bindings and all(isinstance(step.node, ast.Assign) for step in bindings):
            self._seen.add(symbol)
            return symbol.name not in ref.step.scope.parameters and all(map(self._assigns, bindings))
        self._sources[ref] = path
        return _is_from_model(self._sites, symbol, set())

    def _is_tidy(self, step: Step, node: ast.AST, is_free: Callable[[Ref, Symbol], bool]) -> bool:
        """Whether an expression only cuts, cleans and parses text, and makes up no value that could grant anything."""
        program = self._program
        match node:
            case ast.Call() if self._sites.pins.is_model_call(step, node):
                self._asks = True
                return True
            case ast.Constant(value=str(text)):
                return (
                    not (_may_grant(text) or text in self._sites.route_names)
                    or isinstance(step.node, ast.Raise)
                    or step.is_docstring
                )
            case ast.Constant(value=value):
                return not value or (type(value) is int and value < 10)
            case ast.BinOp() | ast.AugAssign() if not isinstance(node.op, (ast.Add, ast.Sub, ast.BitOr)):
                return False
            case ast.Call(func=ast.Attribute(attr=name) as method):
                if name not in _METHODS and not program.origin(step, method) and not program.callees(step, node):
                    return False
        if origin := program.origin(step, node):
            return bool(_LIBRARY.fullmatch(origin))
        ref = step.refs.get(node)
        if ref and "@" not in ref.name and (ref.base is None or program.origin(step, ref.base) or step.call_of(node)):
            symbols = [symbol for symbol in program.resolve(ref) if not program.imports(symbol)]
            if symbols:
                return all(is_free(ref, s) if program.is_local(s) else self._is_helper(s) for s in symbols)
        return all(self._is_tidy(step, child, is_free) for child in ast.iter_child_nodes(node))

    def _is_helper(self, symbol: Symbol) -> bool:
        """Whether a function or constant is as tidy as the expression that uses it."""
        program, found = self._program, self._sites.findings
        if symbol in self._seen:
            return True
        self._seen.add(symbol)
        if symbol in self._sites.carriers or symbol in found.frozen or not program.bindings(symbol):
            return False
        steps = []
        for step in program.bindings(symbol):
            value = getattr(step.node, "value", None)
            if step.inner and step.inner.function:
                steps += [step, *step.inner.all_steps()]
            elif not step.scope.function and (string_of(value) or last_name(value) == "compile"):
                steps.append(step)
            else:
                return False
        return all(
            self._is_tidy(step, part, lambda *_: True)
            for step in steps
            for part in step.parts
            if not (step.inner and part is getattr(step.node, "returns", None))
        )


def _may_grant(text: str) -> bool:
    is_named = says.is_about_consent(text) or says.is_identity(text) or says.is_action(text)
    return is_named or says.plain(text) in (*says.YES - {"n", "s"}, "true") or bool(re.search(r"\d\d|:\s*true", text))


def _path_of(ref: Ref) -> Path:
    step, path = ref.step, [ref.name]
    node = ref.node
    for outer in step.climb(node):
        if node not in links(outer)[1:2]:
            break
        is_field = isinstance(outer, ast.Attribute) and not step.call_of(outer)
        is_key = isinstance(outer, ast.Subscript) and string_of(outer.slice)
        if is_field or is_key or (isinstance(outer, ast.Call) and last_name(node) == "get"):
            path.append(last_name(outer))
        elif last_name(outer) != "get" and not isinstance(getattr(outer, "slice", None), ast.Constant):
            break
        node = outer
    return tuple(path)


def _follows_check(sites: Sites, step: Step) -> bool:
    """Whether a check may have seen the reply already, so that what is done may not be what was agreed."""
    if not sites.gates.get(step.scope):
        return False
    asked = next((other.index for other in step.scope.steps if sites.behaviour.step_asks_model(other)), -1)
    return any(asked <= gate.step.index < step.index for gate in sites.gates[step.scope])


def _is_from_model(sites: Sites, symbol: Symbol, seen: set[Symbol]) -> bool:
    """Whether a variable holds a model's reply, or a part of one, and no check has seen it."""
    program = sites.program
    if symbol in seen:
        return True
    if not program.is_local(symbol):
        return False
    seen.add(symbol)
    given = [(at, getattr(at.node, "value", None) or getattr(at.node, "iter", None)) for at in program.bindings(symbol)]
    for home in (home for home in program.homes(symbol) if symbol.name in home.parameters):
        calls = calls_of(program, home.symbol)
        if not calls or len(calls) < len(program.references(home.symbol)):
            return False
        given += [(at, v) for at, call in calls for v in arguments(call, *program.inputs(home), symbol.name)]
    for step, value in given:
        if value is None or _follows_check(sites, step):
            return False
        if not any(sites.pins.is_model_call(step, node) for node in ast.walk(value)):
            variables = [s for r in step.refs_in(value) if r.base is None for s in program.resolve(r)]
            variables = [variable for variable in variables if program.is_local(variable)]
            if not all(_is_from_model(sites, variable, seen) for variable in variables):
                return False
    return bool(given)
