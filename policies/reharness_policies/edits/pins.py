"""A pin is a piece of code that must stay as it is. Pinning one pins all that decides its value."""

import ast
from collections import deque
from collections.abc import Callable, Collection
from typing import NamedTuple

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.flows import arguments, calls_of, changes, default, inputs, key_read, reaching
from reharness_policies.edits.syntax import IMPORTS, LOOPS, TRIES, Ref, Scope, Step, Symbol, last_name, links, string_of


class Why(NamedTuple):
    rule: str
    reason: str


class Pin(NamedTuple):
    step: Step
    text: str
    ordered: bool  # False where only its presence matters, not its place or how often it occurs


class Pins:
    def __init__(
        self,
        behaviour: Behaviour,
        on_writer: Callable[[Step, Why], None],
        tables: Collection[Symbol],
        carriers: Collection[Symbol],
    ) -> None:
        """`tables` hold protected tools beside free ones, and `carriers` call protected code; neither is frozen whole."""
        self.behaviour, self.program = behaviour, behaviour.program
        self.found: dict[Pin, Why] = {}
        self.shown: dict[Pin, ast.AST] = {}
        self.words: dict[str, Why] = {}  # keys, attributes and file names that pinned code reads
        self.frozen: set[Scope] = set()
        self._on_writer, self._tables, self._carriers = on_writer, tables, carriers
        self._needs: deque[tuple[Symbol, str | None, Step | None, bool, Why]] = deque()
        self._seen: set[object] = set()

    def first_time(self, *key: object) -> bool:
        known = key in self._seen
        self._seen.add(key)
        return not known

    def add(self, step: Step, text: str, why: Why, *, ordered: bool = True, node: ast.AST | None = None) -> None:
        pin = Pin(step, text, ordered)
        self.found.setdefault(pin, why)
        if node is not None:
            self.shown[pin] = node

    def settle_one(self) -> bool:
        if not self._needs:
            return False
        self._satisfy(*self._needs.popleft())
        return True

    # Text

    def render(self, step: Step, node: ast.AST, why: Why, *, follow: bool = True, loose: bool = False) -> str:
        """An expression's text, without its model calls or, if `loose`, its prompts and descriptions."""
        if self.behaviour.asks_model(step, node) and not any(
            c in self.frozen for c in self.program.callees(step, node)
        ):  # type: ignore[arg-type]
            return "<model>"
        if follow and node in step.refs:
            self.need_ref(step.refs[node], why, deep=False)
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and loose and node.value.count(" ") > 2:
                return "<text>"
            if isinstance(node.value, str) and follow:
                self.words.setdefault(node.value, why)
            return repr(node.value)
        skipped = {v for label, holder, v in step.labels if holder is node and loose and says.is_steering(label)}
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Dict):
            children = [
                n for pair in zip(node.keys, node.values, strict=True) if pair[1] not in skipped for n in pair if n
            ]
        children = [child for child in children if not (isinstance(child, ast.keyword) and child.value in skipped)]
        label = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None) or ""
        if isinstance(node, (ast.Slice, ast.pattern)):
            label = step.dump(node)
        inner = ",".join(self.render(step, child, why, follow=follow, loose=loose) for child in children)
        return f"{type(node).__name__}:{label}({inner})"

    def place(self, step: Step, why: Why, *, strict: bool = False, follow: bool = True) -> str:
        """The conditions under which a step runs. If `strict`, also what could swallow its exception."""
        labels = []
        for outer, branch in step.ancestors:
            node = outer.node
            if isinstance(node, (*TRIES, ast.With, ast.AsyncWith)) and branch == "body":
                if strict:
                    handlers = [s for s in outer.inside if s.parent is outer and s.branch == "handlers"]
                    labels += [self.head(s, why, follow=False) for s in (outer, *handlers)]
            elif isinstance(node, LOOPS) and self.behaviour.is_model_loop(outer) and not _waits_for_approval(outer):
                labels.append(f"loop {branch}")
            elif not (branch == "orelse" and _is_other_case(outer, step)):
                labels.append(f"{self.head(outer, why, follow=follow)} {branch}")
                self.add(outer, "", why)
        return " < ".join(labels)

    def head(self, step: Step, why: Why, *, follow: bool = True, loose: bool = False) -> str:
        parts = " ".join(self.render(step, part, why, follow=follow, loose=loose) for part in step.parts)
        return f"{type(step.node).__name__} {parts}"

    def whole(self, step: Step, why: Why, *, strict: bool = False) -> None:
        if self.first_time("whole", step, strict):
            self.add(step, f"{self.head(step, why)} < {self.place(step, why, strict=strict)}", why)

    def part(self, step: Step, node: ast.AST, why: Why, label: str = "") -> None:
        self.add(step, f"{label} {self.render(step, node, why)}", why, node=node)

    # Whole definitions

    def freeze(self, scope: Scope, why: Why, *, wording_free: bool = False) -> None:
        if not self.first_time("freeze", scope, wording_free):
            return
        steps = list(scope.all_steps())
        self.frozen.update([scope, *(step.inner for step in steps if step.inner)])
        if scope.header:
            self.add(scope.header, self.head(scope.header, why, loose=True), why, ordered=False)
        for step in steps:
            if wording_free and step.scope is scope and returns_text(step):
                self.add(step, f"text {len(step.ancestors)} {step.branch}", why)
            elif not step.is_docstring:
                self.verbatim(step, why, scope)

    def verbatim(self, step: Step, why: Why, within: Scope | None = None) -> None:
        self.add(step, f"{step.text} {len(step.ancestors)} {step.branch}", why)
        self.words |= {text: why for text in step.strings if text not in self.words}
        for ref in step.refs.values():
            self.need_ref(ref, why, deep=True, within=within)

    # Dependencies

    def need_ref(self, ref: Ref, why: Why, *, deep: bool, within: Scope | None = None) -> None:
        """`deep` is for what frozen code uses: there, not even a model call or a table of tools is free."""
        if ref.base is not None:
            self.words.setdefault(ref.name, why)
        if "@" in ref.name:
            if not deep and not ref.stores and self.first_time("loop", ref.step, ref.name):
                for loop in (n for n in ref.step.above if isinstance(n, ast.comprehension)):
                    if any(r.name == ref.name for r in ref.step.refs_in(loop.target)):
                        self.part(ref.step, loop.iter, why, ref.name.partition("@")[0])
            return
        if ref.stores and not deep and not isinstance(ref.step.node, ast.AugAssign):
            return
        for symbol in self.program.resolve(ref):
            is_inside = (
                within
                and within.function
                and symbol.path == within.path
                and f"{symbol.scope}.".startswith(f"{within.name}.")
            )
            if not is_inside or self.program.imports(symbol):
                is_own = (
                    symbol.scope == ref.step.scope.name
                    and symbol.path == ref.step.scope.path
                    and bool(ref.step.scope.function)
                )
                self.need(symbol, why, key=key_read(ref), at=ref.step if is_own else None, deep=deep)

    def need(
        self, symbol: Symbol, why: Why, *, key: str | None = None, at: Step | None = None, deep: bool = True
    ) -> None:
        if self.first_time("need", symbol, key, at, deep):
            self._needs.append((symbol, key, at, deep, why))

    def bind(self, symbol: Symbol, why: Why) -> None:
        """Keep a name meaning what it means: its imports and definitions, and no others beside them."""
        if not self.first_time("bind", symbol):
            return
        for imported in self.program.imports(symbol):
            source = self.program.locate(symbol.path, imported.module)
            if not imported.name and not imported.alias:
                source = source.partition(".")[0]
            text = f"import {symbol.name} {source} {imported.name} < {self.place(imported.step, why)}"
            self.add(imported.step, text, why, ordered=False)
        for number, step in enumerate(s for s in self.program.bindings(symbol) if not isinstance(s.node, IMPORTS)):
            if step.inner and step.inner.symbol == symbol:
                outside = [
                    p
                    for p in step.parts
                    if not isinstance(p, ast.arguments) and p is not getattr(step.node, "returns", None)
                ]
                head = " ".join(self.render(step, part, why, loose=True) for part in outside)
                text = f"{type(step.node).__name__} {symbol.name} {number} {head} < {self.place(step, why)}"
                self.add(step, text, why, ordered=False)
            elif self.program.imports(symbol) or self.program.bodies(symbol):
                self.whole(step, why)
        if not symbol.scope and symbol.name != "*":
            self.bind(symbol._replace(name="*"), why)

    def _satisfy(self, symbol: Symbol, key: str | None, at: Step | None, deep: bool, why: Why) -> None:
        program = self.program
        self.bind(symbol, why)
        homes = program.homes(symbol)
        if not homes or program.imports(symbol) or symbol.name == homes[0].receiver:
            return
        if symbol in self._tables and not deep:
            return
        for body in program.bodies(symbol):
            self._need_body(body, deep, why)
        bindings = [step for step in program.bindings(symbol) if not (step.inner and step.inner.symbol == symbol)]
        writes = self._writes(symbol, key, at)
        if says.is_conversation(symbol.name):
            # A conversation is the model's to fill. What must not be forged is what the user said.
            for step in (s for s in (*bindings, *writes) if {"user", "human"} & set(s.strings) and s.loops):
                self.add(step, "speaks as the user", why)
            return
        if at:
            bindings = reaching(bindings, program.bindings(symbol), at)
        if not deep and bindings and all(map(self._is_model_reply, bindings)):
            self.add(bindings[0], f"{symbol.name} is a model's reply", why, ordered=False, node=ast.Pass())
        else:
            for step in bindings:
                self._need_binding(step, key, why)
        for step in writes:
            self.whole(step, why)
        for step in (*bindings, *writes):
            if step.scope.function and step.scope not in homes and not program.is_local(symbol):
                self._on_writer(step, why)
        for home in homes:
            if symbol.name in home.parameters or home.is_class:
                self._need_input(home, symbol.name, key, why)

    def _need_body(self, body: Scope, deep: bool, why: Why) -> None:
        if body.is_class:
            for step in body.steps:
                is_hook = (
                    step.inner and step.inner.symbol.name.startswith("__") and step.inner.symbol.name != "__init__"
                )
                is_validator = step.inner and any("validator" in ref.name for ref in step.refs.values())
                if step.inner and (is_hook or is_validator):
                    self.need(step.inner.symbol, why, deep=deep)
        elif deep or not (body.symbol in self._carriers or body in self.behaviour.model_callers):
            self.freeze(body, why)
        elif body not in self.behaviour.model_callers and body not in self.frozen:
            for step in body.steps:
                if isinstance(step.node, ast.Return) and not returns_text(step):
                    self.whole(step, why)

    def _writes(self, symbol: Symbol, key: str | None, at: Step | None) -> list[Step]:
        found: list[Step] = []
        for ref in self.program.references(symbol):
            if key and key_read(ref) not in (key, None):
                continue
            if at and not reaching([ref.step], self.program.bindings(symbol), at):
                continue
            if ref.stores and ref.step not in self.program.bindings(symbol):
                found.append(ref.step)
            found += changes(self.program, ref)
        return list(dict.fromkeys(found))

    def _is_model_reply(self, step: Step) -> bool:
        if not isinstance(step.node, (ast.Assign, ast.AnnAssign)) or step.node.value is None:
            return False
        value = step.node.value
        if isinstance(value, ast.Constant):
            return value.value is None and any(
                self.behaviour.asks_model(s, c) for s in step.scope.steps for c in s.calls
            )
        asked = [link for link in links(value) if self.behaviour.asks_model(step, link)]
        return bool(asked) and not any(c in self.frozen for c in self.program.callees(step, asked[0]))  # type: ignore[arg-type]

    def _need_binding(self, step: Step, key: str | None, why: Why) -> None:
        value = step.node.value if isinstance(step.node, (ast.Assign, ast.AnnAssign)) else None
        entries = [(label, entry) for label, holder, entry in step.labels if holder is value]
        is_literal = isinstance(value, ast.Dict) and len(entries) == len(value.keys)
        is_record = (
            isinstance(value, ast.Call)
            and not value.args
            and len(entries) == len(value.keywords)
            and any(c.is_class and inputs(self.program, c)[0] is c for c in self.program.callees(step, value))
        )
        if key and isinstance(value, ast.Name) and isinstance(step.node, ast.Assign):
            for symbol in self.program.meanings(step, value):
                self.need(symbol, why, key=key, deep=False)
            self.add(step, f"{self.head(step, why, follow=False)} < {self.place(step, why)}", why)
        elif key and (is_literal or is_record) and (is_record or key in dict(entries)):
            maker = self.render(step, value.func, why) if isinstance(value, ast.Call) else ""
            self.add(step, f"{key} of {maker} < {self.place(step, why)}", why, node=ast.Pass())
            for entry in (entry for label, entry in entries if label == key):
                self.part(step, entry, why, key)
        else:
            self.whole(step, why)

    def _need_input(self, home: Scope, name: str, key: str | None, why: Why) -> None:
        """Follow a parameter, or a record's field, to those who fill it."""
        program = self.program
        if not home.header or not self.first_time("input", home, name, key):
            return
        self.words.setdefault(name, why) if home.is_class else None
        is_initialiser = home.symbol.name == "__init__"
        owner = home.header.scope if is_initialiser else home
        calls = calls_of(program, owner.symbol) + (calls_of(program, home.symbol) if is_initialiser else [])
        for heir in program.heirs(owner.symbol) if owner.is_class else ():
            calls += calls_of(program, heir)
        scope, names = inputs(program, home)
        if home.is_class and scope is not home:
            return
        if home.function:
            value = default(home, name)
            position = "" if calls else home.parameters.index(name)
            text = f"parameter {home.name} {name} {position} {self.render(home.header, value, why) if value else ''}"
            self.add(home.header, text, why, ordered=False)
        for step, call in calls:
            for argument in arguments(call, scope, names, name):
                passed_on = key and isinstance(argument, ast.Name)
                for symbol in program.meanings(step, argument) if passed_on else ():
                    self.need(
                        symbol,
                        why,
                        key=key,
                        at=step if program.is_local(symbol) and symbol.scope == step.scope.name else None,
                        deep=False,
                    )
                text = f"{home.name}({name}={self.render(step, argument, why, follow=not passed_on)})"
                self.add(step, text, why, ordered=False, node=argument)
                self.add(step, "", why, node=argument)
            if not arguments(call, scope, names, name):
                self.add(step, f"{home.name}({name} left out)", why, ordered=False, node=call.func)
        if key and not says.is_steering(key) and len(program.references(home.symbol)) > len(calls):
            self._need_state(key, why)

    def _need_state(self, key: str, why: Why) -> None:
        """A framework hands this function its state, so whoever writes the key anywhere fills it."""
        for step in self.program.labelled(key):
            for label, _, value in step.labels:
                if label == key and not (isinstance(value, ast.Dict) and "type" in map(string_of, value.keys)):
                    self.part(step, value, why, key)
        for step in self.program.quoting(key):
            if any(
                last_name(n) == key and not isinstance(n.ctx, ast.Load)
                for n in step.above
                if isinstance(n, ast.Subscript)
            ):
                self.whole(step, why)


def returns_text(step: Step) -> bool:
    if not isinstance(step.node, ast.Return):
        return False
    return isinstance(step.node.value, ast.JoinedStr) or " " in (string_of(step.node.value) or "")


def _waits_for_approval(loop: Step) -> bool:
    return any(says.APPROVAL_NAME.fullmatch(ref.name) for ref in loop.refs.values())


def _case(step: Step) -> tuple[str, str] | None:
    match step.node:
        case ast.If(test=ast.Compare(left=subject, ops=[ast.Eq()], comparators=[ast.Constant(value=str(value))])):
            return step.dump(subject), value
    return None


def _is_other_case(outer: Step, step: Step) -> bool:
    """Whether `outer` is an earlier arm of an `if name == ...` chain, which cannot take the step's turn."""
    other = _case(outer)
    own = [
        case for inner, branch in step.ancestors if branch == "body" and outer.holds(inner) and (case := _case(inner))
    ]
    return other is not None and any(subject == other[0] and value != other[1] for subject, value in own)
