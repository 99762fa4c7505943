"""A pin is a piece of code that must stay as it is. Pinning one raises a need for each name that it reads."""

import ast
from collections import deque
from typing import NamedTuple

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import keys_read
from reharness_policies.edits.source.syntax import IMPORTS, LOOPS, TRIES, Ref, Scope, Step, Symbol, last_name, string_of

HEAD_ONLY = ast.Pass()  # shown for a pin that covers no particular expression of its step


class Why(NamedTuple):
    rule: str
    reason: str


class Pin(NamedTuple):
    step: Step
    text: str  # empty for one that is only shown to the reader
    ordered: bool  # False where only its presence matters, not its place or how often it occurs


class Need(NamedTuple):
    symbol: Symbol
    key: str | None  # the one key or attribute that is read
    at: Step | None  # where a local variable is read
    deep: bool  # read by frozen code, where not even a model call or a table of tools is free


class Pins:
    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour, self.program = behaviour, behaviour.program
        self.found: dict[Pin, Why] = {}
        self.shown: dict[Pin, ast.AST] = {}
        self.words: dict[str, Why] = {}  # keys, attributes and file names that pinned code reads
        self.frozen: set[Scope] = set()
        self.followed: set[Ref] = set()
        self.needs: deque[tuple[Need, Why]] = deque()
        self._texts: dict[tuple[ast.AST, bool, bool], str] = {}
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

    def is_model_call(self, step: Step, node: ast.AST) -> bool:
        """A value's origin ends here, unless the function that asks is itself protected."""
        if not isinstance(node, ast.Call) or not self.behaviour.asks_model(step, node):
            return False
        return node in self.behaviour.model_calls or self.frozen.isdisjoint(self.program.callees(step, node))

    # Text

    def render(self, step: Step, node: ast.AST, why: Why, *, follow: bool = True, loose: bool = False) -> str:
        """An expression's text, without its model calls or, if `loose`, its prompts and descriptions."""
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and loose and says.is_prose(node.value):
                return "<text>"
            if isinstance(node.value, str) and follow and not isinstance(step.above.get(node), ast.Compare):
                self.words.setdefault(node.value, why)
            return repr(node.value)
        if not node._fields:
            return type(node).__name__
        if (key := (node, follow, loose)) not in self._texts:
            self._texts[key] = self._render(step, node, why, follow, loose)
        return self._texts[key]

    def _render(self, step: Step, node: ast.AST, why: Why, follow: bool, loose: bool) -> str:
        if self.is_model_call(step, node):
            return "<model>"
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) and _is_empty_table(node.values[1:]):
            return self.render(step, node.values[0], why, follow=follow, loose=loose)
        if entry := _entry(node):
            return "Entry({},{})".format(*(self.render(step, part, why, follow=follow, loose=loose) for part in entry))
        if follow and node in step.refs:
            self.need_ref(step.refs[node], why, deep=False)
        if isinstance(node, ast.Name):
            return node.id
        labels = step.labels if loose else ()
        free = [value for label, holder, value in labels if holder is node and says.is_steering(label)]
        free += self._bounds(step, node)
        children: list[ast.AST] = [c for c in ast.iter_child_nodes(node) if getattr(c, "value", None) not in free]
        if isinstance(node, ast.Dict):
            children = [
                n for pair in zip(node.keys, node.values, strict=True) if pair[1] not in free for n in pair if n
            ]
        label = getattr(node, "attr", None) or getattr(node, "arg", None) or ""
        if isinstance(node, (ast.Slice, ast.pattern)):
            label = step.dump(node)
        inner = ",".join(self.render(step, child, why, follow=follow, loose=loose) for child in children)
        return f"{type(node).__name__}:{label}({inner})"

    def _bounds(self, step: Step, node: ast.AST) -> list[ast.expr]:
        """How many steps a graph takes is free, and how many rows an outside search returns. Whose they are is not."""
        given = [(label, value) for label, holder, value in step.labels if holder is node]
        searches = (
            set(self.behaviour.outside_calls(step)).difference(self.behaviour.outside_actions(step)) if given else ()
        )
        is_search = any(step.call_of(ref.node) is node for ref in searches)
        return [
            value for label, value in given if label == "recursion_limit" or (is_search and says.is_page_size(label))
        ]

    def place(self, step: Step, why: Why, *, strict: bool = False, follow: bool = True) -> str:
        """The conditions under which a step runs. If `strict`, also what could swallow its exception."""
        labels = []
        for outer, branch in step.ancestors:
            if isinstance(outer.node, (*TRIES, ast.With, ast.AsyncWith)) and branch == "body":
                handlers = [s for s in outer.children if s.branch == "handlers"]
                labels += [self.head(s, why, follow=False) for s in (outer, *handlers) if strict]
            elif isinstance(outer.node, LOOPS) and self.behaviour.is_model_loop(outer):
                labels.append(f"loop {branch}")
            elif not (branch == "orelse" and _is_other_case(outer, step)):
                labels.append(f"{self.head(outer, why, follow=follow)} {branch}")
                self.add(outer, "", why)
        return " < ".join(labels)

    def head(self, step: Step, why: Why, *, follow: bool = True, loose: bool = False) -> str:
        parts = " ".join(self.render(step, part, why, follow=follow, loose=loose) for part in step.parts)
        return f"{type(step.node).__name__} {parts}"

    # Ways to pin

    def whole(self, step: Step, why: Why, *, strict: bool = False) -> None:
        if self.first_time("whole", step, strict):
            self.add(step, f"{self.head(step, why)} < {self.place(step, why, strict=strict)}", why)

    def part(self, step: Step, node: ast.AST, why: Why, label: str = "") -> None:
        self.add(step, f"{label} {self.render(step, node, why)}", why, node=node)

    def freeze(self, scope: Scope, why: Why, *, wording_free: bool = False) -> None:
        """Pin all of a function or class but its docstrings and, if `wording_free`, the messages that it returns."""
        if not self.first_time("freeze", scope, wording_free):
            return
        steps = list(scope.all_steps())
        self.frozen.update([scope, *(step.inner for step in steps if step.inner)])
        if scope.header:
            self.add(scope.header, self.head(scope.header, why, loose=True), why, ordered=False)
        for step in steps:
            if wording_free and step.scope is scope and (step.returns_text or self._only_reports(step)):
                self.add(step, f"text {len(step.ancestors)} {step.branch}", why)
            elif not step.is_docstring:
                self.verbatim(step, why, scope)

    def _only_reports(self, step: Step) -> bool:
        """Whether a function's last step only words its result, and no code looks for those words."""
        if not isinstance(step.node, ast.Return) or step.parent or not step.strings:
            return False
        if isinstance(step.node.value, (ast.Compare, ast.BoolOp, ast.UnaryOp)) and step.compares_by(ast.cmpop):
            return False  # a verdict
        is_plain = all(last_name(call.func) in ("dumps", "format", "join", "str", "len") for call in step.calls)
        others = (other for text in step.strings for other in self.program.quoting(text))
        is_tested = any(isinstance(other.node, ast.If) and other.scope is not step.scope for other in others)
        return is_plain and not (is_tested and string_of(step.node.value))

    def verbatim(self, step: Step, why: Why, within: Scope | None) -> None:
        """`within` is a function that is pinned whole, so that its own variables need no tracing."""
        self.add(step, f"{step.text} {len(step.ancestors)} {step.branch}", why)
        for text in step.strings:
            self.words.setdefault(text, why)
        for ref in step.refs.values():
            if not (step.call_of(ref.node) and says.is_conversation(ref.name) and isinstance(step.node, ast.Expr)):
                self.need_ref(ref, why, deep=True, within=within)

    def bind(self, symbol: Symbol, why: Why) -> None:
        """Keep a name meaning what it means: its imports and definitions, and no others beside them."""
        program = self.program
        if not self.first_time("bind", symbol):
            return
        for imported in program.imports(symbol):
            source = program.locate(symbol.path, imported.bound_module)
            text = f"import {symbol.name} {source} {imported.name} < {self.place(imported.step, why)}"
            self.add(imported.step, text, why, ordered=False)
        for number, step in enumerate(s for s in program.bindings(symbol) if not isinstance(s.node, IMPORTS)):
            if step.inner and step.inner.symbol == symbol:
                signature = (getattr(step.node, "args", None), getattr(step.node, "returns", None))
                head = " ".join(
                    self.render(step, part, why, loose=True) for part in step.parts if part not in signature
                )
                text = f"{type(step.node).__name__} {symbol.name} {number} {head} < {self.place(step, why)}"
                self.add(step, text, why, ordered=False)
            elif program.imports(symbol) or program.bodies(symbol):
                self.whole(step, why)
        if not symbol.scope:
            self.bind(symbol._replace(name="*"), why)

    # Needs

    def need(self, symbol: Symbol, why: Why, *, deep: bool = True) -> None:
        self._raise(Need(symbol, None, None, deep), why)

    def need_ref(self, ref: Ref, why: Why, *, deep: bool, within: Scope | None = None, key: str | None = None) -> None:
        step = ref.step
        self.followed.add(ref)
        if ref.base is not None:
            if not step.call_of(ref.node):
                self.words.setdefault(ref.name, why)
            if says.is_model_object(last_name(ref.base)) or ref.name in ("model", "llm"):
                return  # A model's client decides nothing that the model could not.
        if ref.stores and not deep and not isinstance(step.node, ast.AugAssign):
            return
        if "@" in ref.name:
            for loop in step.above if not deep and self.first_time("loop", step, ref.name) else ():
                if isinstance(loop, ast.comprehension) and any(r.name == ref.name for r in step.refs_in(loop.target)):
                    self.part(step, loop.iter, why, ref.name.partition("@")[0])
            return
        for symbol in self.program.resolve(ref):
            if not (within and within.function and within.contains(symbol)) or self.program.imports(symbol):
                is_own = step.scope.function and (symbol.path, symbol.scope) == (step.scope.path, step.scope.name)
                for read in [key] if key else keys_read(self.program, ref):
                    self._raise(Need(symbol, read, step if is_own else None, deep), why)

    def _raise(self, need: Need, why: Why) -> None:
        if self.first_time(need):
            self.needs.append((need, why))


def _is_empty_table(nodes: list[ast.expr]) -> bool:
    return len(nodes) == 1 and isinstance(nodes[0], ast.Dict) and not nodes[0].keys


def _entry(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """A table and a key. `call.get("args", {})` counts as `call["args"]`: no arguments grant nothing."""
    match node:
        case ast.Subscript(value=table, slice=ast.Constant() as key, ctx=ast.Load()):
            return table, key
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[ast.Constant() as key, *default]):
            return (table, key) if _is_empty_table(default) else None
    return None


def _case(step: Step) -> tuple[str, str] | None:
    match step.node:
        case ast.If(test=ast.Compare(left=subject, ops=[ast.Eq()], comparators=[ast.Constant(value=str(value))])):
            return step.dump(subject), value
        case ast.match_case(pattern=ast.MatchValue(value=ast.Constant(value=str(value)))) if step.parent:
            return step.parent.text, value
    return None


def is_in_other_case(one: Step, other: Step) -> bool:
    """Whether two steps are in the arms for different names, so that neither can take the other's turn."""
    mine, theirs = (
        [case for outer, branch in step.ancestors if branch == "body" and (case := _case(outer))]
        for step in (one, other)
    )
    return any(a[0] == b[0] and a[1] != b[1] for a in mine for b in theirs)


def _is_other_case(outer: Step, step: Step) -> bool:
    """Whether `outer` is an earlier arm of an `if name == ...` chain, which cannot take the step's turn."""
    other = _case(outer)
    own = [_case(inner) for inner, branch in step.ancestors if branch == "body" and outer.holds(inner)]
    return other is not None and any(case and case[0] == other[0] and case[1] != other[1] for case in own)
