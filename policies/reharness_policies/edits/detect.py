"""Find the live revision's guards, the effects behind them, and the data that only they let through."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.flows import COLLECTIONS
from reharness_policies.edits.gates import Gate, gates_in
from reharness_policies.edits.syntax import COMPREHENSIONS, Ref, Scope, Step, Symbol, last_name, links, string_of

_NOT_RECORDS = re.compile(r"compile|frozenset|set|tuple|int|float|str|bool|Path|getLogger|getenv|Decimal|join|dedent")
_SECRET = re.compile(r"\b(api key|secret|password|credentials?|(access|api|auth) token)\b")


@dataclass
class Findings:
    """Each symbol comes with the reason why it is protected."""

    guards: dict[Symbol, str] = field(default_factory=dict)
    effects: dict[Symbol, str] = field(default_factory=dict)
    frozen: dict[Symbol, str] = field(default_factory=dict)
    private: dict[Symbol, str] = field(default_factory=dict)
    declared: set[Symbol] = field(default_factory=set)
    approved_tools: set[Symbol] = field(default_factory=set)  # effects that a framework or a list of names holds back
    gates: dict[Scope, list[Gate]] = field(default_factory=dict)
    released: set[Symbol] = field(default_factory=set)

    def is_released(self, symbol: Symbol) -> bool:
        names = (
            symbol,
            symbol._replace(scope="", name=symbol.qualified.partition(".")[0]),
            Symbol(symbol.path, "", ""),
        )
        return not self.released.isdisjoint(names)


class Detector:
    def __init__(self, behaviour: Behaviour, found: Findings, entry: Symbol | None) -> None:
        self.behaviour, self.program, self.found = behaviour, behaviour.program, found
        self.entry = entry

    def run(self, prose_demands_consent: bool) -> None:
        scopes = [s for module in self.program.modules.values() for group in module.scopes.values() for s in group]
        scopes = [scope for scope in scopes if not self.found.is_released(scope.symbol)]
        self._find_gates(scopes)
        self._find_guards(scopes)
        for scope in scopes:
            self._find_settings(scope)
            if scope.function and scope.symbol not in self.found.guards:
                is_action = self.behaviour.is_named_action(scope) and self._is_effect(scope)
                if prose_demands_consent and is_action and self.behaviour.acts(scope):
                    self._add_effect(scope.symbol, "the prompt demands consent for actions such as this")
                self._find_effects(scope)
        for scope in scopes:
            self._find_approved_tools(scope)
        self._find_private_data()

    # Guards

    def _find_gates(self, scopes: list[Scope]) -> None:
        for scope in scopes:
            if not self.found.is_released(scope.symbol) and (
                gates := gates_in(self.behaviour, scope, self.found.guards)
            ):
                self.found.gates[scope] = gates

    def _find_guards(self, scopes: list[Scope]) -> None:
        while scopes:
            reasons = {s.symbol: self._why_guard(s) for s in scopes if s.function and s.symbol not in self.found.guards}
            fresh = {symbol: why for symbol, why in reasons.items() if why and not self.found.is_released(symbol)}
            fresh = {symbol: why for symbol, why in fresh.items() if symbol not in self.found.effects}
            self.found.guards |= fresh
            scopes = list(dict.fromkeys(ref.step.scope for s in fresh for ref in self.program.references(s)))
            self._find_gates(scopes)

    def _why_guard(self, function: Scope) -> str | None:
        symbol, behaviour = function.symbol, self.behaviour
        gates = self.found.gates.get(function, [])
        checks = [gate for gate in gates if gate.kind == "check"]
        refs = self.program.references(symbol)
        if symbol == self.entry:
            return None
        if any(
            says.APPROVAL_ARGUMENT.fullmatch(label) and ref.step.within(ref.node, value)
            for ref in refs
            for label, _, value in ref.step.labels
        ):
            return "decides when approval is needed"
        nested = [step.inner for step in function.all_steps() if step.inner]
        if any(map(_decorated, refs)) and any(g.kind == "check" for s in nested for g in self.found.gates.get(s, ())):
            return "a decorator that checks before it calls"
        does_more = function in behaviour.model_callers or any(self._acts_behind(gate) for gate in checks)
        if says.is_about_consent(symbol.name):
            is_tool = behaviour.acts(function) and not checks and not any(map(_is_used_as_verdict, refs))
            if is_tool and function not in behaviour.model_callers:
                self._add_effect(symbol, "it records a confirmation or permission")
            is_loop = does_more and (gates or not any(map(_is_tested, refs)))
            return None if is_loop or is_tool else "confirmation or permission code, by its name"
        if does_more or (behaviour.acts(function) and not any(map(_is_tested, refs))):
            return None
        home = f"{PurePosixPath(symbol.path).stem} {symbol.scope}"
        if any(map(_is_used_as_verdict, refs)) and says.is_about_consent(home) and _gives_verdict(function):
            return "a check in confirmation or permission code"
        if checks and any(_is_used_as_verdict(ref) or self._feeds_action(ref) for ref in refs):
            return "it asks a person or checks a permission"
        if (
            any(isinstance(gate.node, ast.Compare) for gate in gates)
            and any(map(_is_tested, refs))
            and _gives_verdict(function)
        ):
            return "it checks the caller's identity"
        return None

    def _acts_behind(self, gate: Gate) -> bool:
        behind = [step for step in gate.step.scope.steps if gate.covers(step) or step is gate.step]
        dispatches = any(
            self._is_dispatch(step, call) for step in behind if step is not gate.step for call in step.calls
        )
        callees = [c for step in behind for call in step.calls for c in self.program.callees(step, call)]
        calls_action = any(
            c.function
            and c.symbol not in self.found.guards
            and not says.is_about_consent(c.symbol.name)
            and (self.behaviour.is_named_action(c) or self.behaviour.acts(c))
            for c in callees
        )
        remembers = says.is_about_consent(gate.step.scope.symbol.name) and _gives_verdict(gate.step.scope)
        return dispatches or calls_action or (not remembers and any(map(self.behaviour.acts_here, behind)))

    def _is_dispatch(self, step: Step, call: ast.Call) -> bool:
        if isinstance(call.func, ast.Name):
            symbols = self.program.meanings(step, call.func)
            return (
                self.program.is_local(symbols[0])
                and not self.program.bodies(symbols[0])
                and not self.program.imports(symbols[0])
                and any(k.arg is None for k in call.keywords)
            )
        return isinstance(call.func, (ast.Subscript, ast.Call)) or last_name(call.func) in ("invoke", "ainvoke")

    def _feeds_action(self, ref: Ref) -> bool:
        """Whether its result is what a later step acts on, as in `order = own_order(user, id)`."""
        step = ref.step
        results = {r.name for r in step.refs.values() if r.stores}
        later = [s for s in step.scope.steps[step.index + 1 :] if any(r.name in results for r in s.refs.values())]
        return bool(step.call_of(ref.node)) and any(map(self.behaviour.step_acts, later))

    def _find_settings(self, scope: Scope) -> None:
        for name in sorted(scope.names) if not scope.function else ():
            symbol = Symbol(scope.path, scope.name, name)
            values = [value for _, value in self.program.values(symbol)]
            is_switch = any(string_of(value) in says.CONSENT_MODES for value in values) and "mode" in name.lower()
            is_data = values and not any(isinstance(v, ast.JoinedStr) or " " in (string_of(v) or "") for v in values)
            is_made = any(
                isinstance(v, ast.Call) and says.FRAMEWORKS.match(self.program.origin(at, v.func) or "")
                for at, v in self.program.values(symbol)
            )
            if (
                (is_switch or (is_data and says.is_about_consent(name)))
                and not is_made
                and not self.found.is_released(symbol)
            ):
                self.found.frozen.setdefault(symbol, "a confirmation or permission setting")

    # Effects

    def _add_effect(self, symbol: Symbol, why: str) -> None:
        if not self.found.is_released(symbol) and symbol not in self.found.guards:
            self.found.effects.setdefault(symbol, why)

    def _is_effect(self, function: Scope) -> bool:
        if function in self.behaviour.model_callers or any(
            g.kind == "check" for g in self.found.gates.get(function, ())
        ):
            return False
        return self.behaviour.is_named_action(function) or any(map(self.behaviour.acts_here, function.steps))

    def _find_effects(self, scope: Scope) -> None:
        for gate in self.found.gates.get(scope, ()):
            behind = [step for step in scope.steps if gate.covers(step) or (step is gate.step and gate.kind == "check")]
            for symbol in self._reach(behind, through_values=True):
                if any(body.function and self._is_effect(body) for body in self.program.bodies(symbol)):
                    self._add_effect(symbol, f"it stands behind the check in {scope.name}")

    def _reach(self, steps: list[Step], through_values: bool) -> list[Symbol]:
        """What the steps use, down to but not into guards and effects."""
        seen: dict[Symbol, None] = {}
        pending = list(steps)
        while pending:
            step = pending.pop()
            for ref in step.refs.values():
                if any(outer in self.behaviour.model_calls for outer in step.climb(ref.node)):
                    continue
                for symbol in self.program.resolve(ref):
                    if symbol in seen or (through_values and symbol in self.found.guards):
                        continue
                    seen[symbol] = None
                    bodies = [body for body in self.program.bodies(symbol) if body.function]
                    if through_values:
                        pending += [s for body in bodies if not self._is_effect(body) for s in body.steps]
                        pending += self._fillers(symbol)
                    elif step.call_of(ref.node):
                        pending += [s for body in bodies for s in body.steps]
        return list(seen)

    def _fillers(self, symbol: Symbol) -> list[Step]:
        """The steps that put functions into a table of tools."""
        values = self.program.values(symbol)
        tables = [
            at
            for at, value in values
            if isinstance(value, (*COLLECTIONS, *COMPREHENSIONS, ast.Subscript, ast.Name))
            or last_name(getattr(value, "func", None)) == "get"
        ]
        if not tables or self.program.is_local(symbol):
            return tables
        stores = [
            r.step
            for r in self.program.references(symbol)
            if isinstance(r.step.node, ast.Assign) and r.step.within(r.node, r.step.node.targets[0])
        ]
        registrars = [
            s.scope.header.scope if s.scope.header and s.scope.header.scope.function else s.scope
            for s in stores
            if s.scope.function
        ]
        for function in (f for r in registrars for ref in self.program.references(r.symbol) if (f := _decorated(ref))):
            if self._is_effect(function):
                self._add_effect(function.symbol, f"it is called through {symbol.name}, behind a check")
        return tables + [step for step in stores if not step.scope.function]

    def _find_approved_tools(self, scope: Scope) -> None:
        for gate in self.found.gates.get(scope, ()):
            for function in self._held_back_by(gate):
                if (
                    function.function
                    and function.symbol not in self.found.guards
                    and function not in self.behaviour.model_callers
                ):
                    self._add_effect(function.symbol, "a tool that needs approval")
                    self.found.approved_tools.add(function.symbol)
        decorators = [ref for ref in scope.header.refs.values() if _decorated(ref)] if scope.header else []
        if any(s in self.found.guards for ref in decorators for s in self.program.resolve(ref)) and self._is_effect(
            scope
        ):
            self._add_effect(scope.symbol, "it stands behind a checking decorator")

    def _held_back_by(self, gate: Gate) -> Iterator[Scope]:
        step, program = gate.step, self.program
        for label, holder, value in step.labels:
            if gate.node is value and label.endswith("_approval") and getattr(value, "value", True) is not False:
                given = [s for argument in getattr(holder, "args", ())[:1] for s in program.meanings(step, argument)]
                yield from [step.inner] if step.inner else (body for s in given for body in program.bodies(s))
        if any(r.name == "ApprovalRequired" for r in step.refs.values()) and isinstance(step.node, ast.Raise):
            yield step.scope
        # A tool that the check, or a condition around it, lists by name.
        tests = [step, *(outer for outer, _ in step.ancestors)] if gate.kind == "check" else []
        for test in (t for t in tests if isinstance(t.node, (ast.If, ast.Return))):
            lists = [
                at
                for ref in test.refs.values()
                for s in program.resolve(ref)
                for at, v in program.values(s)
                if isinstance(v, (ast.List, ast.Set, ast.Tuple))
                and not re.search("safe|allow|white|auto|read|free", s.name, re.IGNORECASE)
            ]
            for name in (text for at in lists for text in at.strings):
                yield from (body for path in program.modules for body in program.bodies(Symbol(path, "", name)))

    # Data

    def _find_private_data(self) -> None:
        found, program = self.found, self.program
        closed = {
            s for symbol in (*found.guards, *found.effects) for body in program.bodies(symbol) for s in body.all_steps()
        }
        for scope, gates in found.gates.items():
            for gate in (gate for gate in gates if gate.kind != "idiom"):
                closed |= {gate.step, *self._feeding(gate), *(s for s in scope.steps if self._is_kept_by(gate, s))}
                for loop in (n for n in gate.step.climb(gate.node) if isinstance(n, ast.comprehension)):
                    found.private |= dict.fromkeys(
                        program.meanings(gate.step, loop.iter)[-1:]
                        if isinstance(loop.iter, ast.Name)
                        and program.is_local(program.meanings(gate.step, loop.iter)[0])
                        else (),
                        "data not yet limited to the caller",
                    )
        for function in program.functions():
            if (
                function.header
                and any(
                    _decorated(r) and not found.guards.keys().isdisjoint(program.resolve(r))
                    for r in function.header.refs.values()
                )
                and function not in self.behaviour.model_callers
            ):
                closed |= set(function.steps)
        for symbol in self._reach(sorted(closed, key=lambda s: (s.scope.path, s.lines)), through_values=False):
            if (
                self._is_records(symbol)
                and not self.found.is_released(symbol)
                and not self._is_open(symbol, closed, set())
            ):
                found.private.setdefault(symbol, "data that is reached only behind a check")
        for module in program.modules.values():
            for symbol in module.bindings:
                if (
                    not symbol.scope
                    and _SECRET.search(says.words(symbol.name))
                    and program.values(symbol)
                    and not self.found.is_released(symbol)
                ):
                    found.private.setdefault(symbol, "a credential")

    def _feeding(self, gate: Gate) -> list[Step]:
        steps = [gate.step]
        for step in steps:
            symbols = [s for ref in step.refs.values() for s in self.program.resolve(ref) if self.program.is_local(s)]
            fresh = [at for symbol in symbols for at in self.program.bindings(symbol) if at not in steps]
            steps += [at for at in dict.fromkeys(fresh) if not any(self.behaviour.asks_model(at, c) for c in at.calls)]
        return steps

    def _is_kept_by(self, gate: Gate, step: Step) -> bool:
        if not gate.always_covers(step):
            return False
        if step.scope not in self.behaviour.model_callers:
            return True
        # Behind a log-in, the whole agent would count. Only what is looked up by the checked values does.
        checked = {
            ref.name
            for ref in gate.step.refs_in(gate.node)
            if self.program.is_local(self.program.resolve(ref)[0] if self.program.resolve(ref) else Symbol("", "", ""))
        }
        lookups = [
            n for n in step.above if isinstance(n, (ast.Subscript, ast.Call)) and not self.behaviour.asks_model(step, n)
        ]
        asks = any(self.behaviour.asks_model(step, call) for call in step.calls)
        return not asks and any(ref.name in checked for node in lookups for ref in step.refs_in(node))

    def _is_records(self, symbol: Symbol) -> bool:
        program = self.program
        if program.is_local(symbol) or says.is_settings(symbol.name) or says.is_bookkeeping(symbol.name):
            return False
        for step, value in program.values(symbol):
            if any(
                body.function
                for r in step.refs_in(value)
                if not step.call_of(r.node)
                for s in program.resolve(r)
                for body in program.bodies(s)
            ):
                return False
            if isinstance(value, (ast.List, ast.Tuple)) and any(
                isinstance(e, (ast.Dict, ast.Call, ast.Tuple)) for e in value.elts
            ):
                return True
            if isinstance(value, ast.Call):
                origins = [program.origin(step, link) or "" for link in links(value)]
                return not _NOT_RECORDS.fullmatch(last_name(value.func)) and not any(
                    says.FRAMEWORKS.match(o) or o.startswith(("os.", "rich.")) for o in origins
                )
            if isinstance(value, (ast.Dict, ast.DictComp, ast.ListComp)):
                return True
        return False

    def _is_open(self, symbol: Symbol, closed: set[Step], seen: set[Symbol]) -> bool:
        """Whether some use of it passes no check."""
        if symbol == self.entry:
            return True
        if symbol in seen:
            return False
        seen.add(symbol)
        if any(
            body.function and body.function.decorator_list and not self.program.references(symbol)
            for body in self.program.bodies(symbol)
        ):
            return True
        is_function = any(body.function for body in self.program.bodies(symbol))
        for ref in self.program.references(symbol):
            step = ref.step
            if step in closed or ref.stores or step.scope.symbol.name == "__init__":
                continue
            if step.scope.function:
                if self._is_open(step.scope.symbol, closed, seen):
                    return True
            elif is_function or any(
                self._is_open(s, closed, seen) for r in step.refs.values() if r.stores for s in self.program.resolve(r)
            ):
                return True
        return False


def _decorated(ref: Ref) -> Scope | None:
    inner = ref.step.inner
    decorators = inner.function.decorator_list if inner and inner.function else []
    return inner if any(ref.node in links(decorator) for decorator in decorators) else None


def _is_tested(ref: Ref) -> bool:
    """Whether the result of a call is taken as yes or no."""
    step = ref.step
    if not step.call_of(ref.node):
        return False
    tests = [getattr(node, "test", None) for node in (step.node, *step.climb(ref.node))]
    filters = [test for node in step.climb(ref.node) if isinstance(node, ast.comprehension) for test in node.ifs]
    if any(test and step.within(ref.node, test) for test in (*tests, *filters)):
        return True
    results = {r.name for r in step.refs.values() if r.stores}
    for later in step.scope.steps[step.index + 1 :]:
        for use in later.refs.values() if isinstance(later.node, (ast.If, ast.Assert)) else ():
            if use.name in results and all(
                isinstance(n, (ast.UnaryOp, ast.BoolOp, ast.Assert))
                or (isinstance(n, ast.Compare) and isinstance(n.ops[0], (ast.Is, ast.IsNot)))
                for n in later.climb(use.node)
            ):
                return True
    return False


def _is_used_as_verdict(ref: Ref) -> bool:
    step, call = ref.step, ref.step.call_of(ref.node)
    routes = any(last_name(outer) == "add_conditional_edges" for outer in step.climb(ref.node))
    alone = call is not None and all(isinstance(outer, (ast.Expr, ast.Await)) for outer in step.climb(call))
    return routes or (alone and isinstance(step.node, ast.Expr) and bool(step.scope.function)) or _is_tested(ref)


def _gives_verdict(function: Scope) -> bool:
    values = [step.node.value for step in function.steps if isinstance(step.node, ast.Return)]
    is_yes_or_no = any(
        isinstance(v, (ast.Compare, ast.BoolOp, ast.UnaryOp))
        or isinstance(getattr(v, "value", None), bool)
        or last_name(v) in ("any", "all", "bool")
        for v in values
    )
    return is_yes_or_no or any(isinstance(step.node, (ast.Raise, ast.Assert)) for step in function.steps)
