"""Follow a protected function as a value, into tables of tools, agents and graphs, and on to where it is called.

Only its own entry is pinned, so the table's other entries, and new ones, stay free.
"""

import ast
import re

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import COLLECTIONS, COPIERS, READERS, assigned, parameters_given, targets
from reharness_policies.edits.source.syntax import Step, Symbol, last_name, string_of
from reharness_policies.edits.tracing.graphs import WIRING, pin_node
from reharness_policies.edits.tracing.pins import Why
from reharness_policies.edits.tracing.sites import Leads, Sites

_ADDERS = ("append", "extend", "insert", "add", "update", "setdefault", "add_tool", "add_function", "register")
_DERIVERS = ("compile", "clone", "as_tool", "with_config", "approval_required")
_DESCRIBERS = re.compile("len|str|repr|print|join|isinstance|callable|bind_tools|dumps|format|getdoc|signature")
_DESCRIPTIONS = ("name", "description", "instructions", "__name__", "__doc__", "keys", "bind_tools")
_INERT = (ast.Compare, ast.FormattedValue, ast.UnaryOp, ast.arg, ast.comprehension)


class Handover:
    """One value's way outwards through the expressions of one step."""

    def __init__(self, sites: Sites, step: Step, start: ast.AST, leads: Leads, why: Why) -> None:
        self.sites, self.pins, self.program = sites, sites.pins, sites.program
        self.step, self.start, self.leads, self.why = step, start, leads, why
        self.text = self._render(start, follow=False)
        self.holders: list[Symbol] = []
        self._in_own_entry = True

    def follow(self) -> list[Symbol]:
        """Pin the way, and return the variables that the value ends up in."""
        step, node = self.step, self.start
        while not (takers := assigned(self.program, step, node)) and (outer := self._outwards(node)):
            node = outer
        self.holders += takers
        names = sorted({holder.name for holder in self.holders})
        only_lists = isinstance(step.node, ast.For) or isinstance(step.above.get(node), ast.comprehension)
        if names and not only_lists:
            text = f"{names} = {self.text} < {self.pins.place(step, self.why, follow=Leads.ACTION in self.leads)}"
            self.pins.add(step, text, self.why, node=self.start)
        for holder in self.holders:
            self.sites.mark(holder, self.leads, self.why, is_table=True)
        return self.holders

    def _render(self, node: ast.AST, *, follow: bool = True) -> str:
        return self.pins.render(self.step, node, self.why, follow=follow, loose=True)

    def _outwards(self, node: ast.AST) -> ast.AST | None:
        """The next expression that holds the value, or None where its way ends."""
        step, parent = self.step, self.step.above.get(node)
        match parent:
            case ast.Attribute() | ast.Subscript() if parent.value is node:
                return self._member(parent)
            case ast.Call() if parent in self.sites.behaviour.model_calls:
                self.sites.model_call(step, parent, self.why)
                # Another agent may lack this one's guardrails.
                self.pins.add(step, f"runs {last_name(self.start)}", self.why, ordered=False, node=self.start)
                return None
            case ast.Call() if parent.func is node:
                given = [*parent.args, *(k for k in parent.keywords if not says.is_steering(k.arg or ""))]
                texts = [text for argument in given if (text := self._render(argument)) != "Dict:()"]
                self.sites.use(step, parent, f"{self.text}({texts})", self.leads, self.why)
                return None if step.scope.function else parent  # A table may hold an instance of each class.
            case ast.Call():
                return self._argument(parent, node)
            case ast.Return() | ast.Yield():
                self.holders.append(step.scope.symbol)
                self.sites.mark(step.scope.symbol, Leads.PROTECTED, self.why)
                return None
            case None if step.inner:  # It decorates a function, or is a class's base.
                self.sites.mark(step.inner.symbol, self.leads if step.inner.is_class else Leads.PROTECTED, self.why)
            case ast.keyword():
                self.text = f"{parent.arg}={self.text}"
            case ast.IfExp() | ast.BoolOp():
                self.text = self._render(parent)
            case _ if isinstance(parent, COLLECTIONS):
                entries = zip(parent.keys, parent.values, strict=True) if isinstance(parent, ast.Dict) else ()
                label = [self._render(key, follow=False) for key, value in entries if key and value is node]
                self._in_own_entry &= isinstance(step.above.get(parent), COLLECTIONS)
                self.text = self._render(parent) if self._in_own_entry else f"[{label}:{self.text}]"
        return None if isinstance(parent, _INERT) else parent

    def _member(self, access: ast.Attribute | ast.Subscript) -> ast.AST | None:
        step, call, is_direct = self.step, self.step.call_of(access), access.value is self.start
        name = access.attr if isinstance(access, ast.Attribute) else ""
        if name in _DESCRIPTIONS or (name and is_direct and step.inner):
            return None
        if not isinstance(access.ctx, ast.Load) or (call and name in _ADDERS):
            adds_entry = call or (isinstance(access, ast.Subscript) and string_of(access.slice))
            if not (is_direct and adds_entry):
                self.pins.whole(step, self.why)
            return None
        if call and name in WIRING:
            return call
        keys = [access.slice] if isinstance(access, ast.Subscript) else call.args[:1] if call and name == "get" else []
        self.text += f".{name}{[self._render(key) for key in keys]}"
        if any(isinstance(key, ast.Slice) for key in keys):  # It may leave out a check.
            self.pins.add(step, self.text, self.why, node=access)
        return call if call and name in (*READERS, *_DERIVERS) else access

    def _terms(self, call: ast.Call, node: ast.AST) -> str:
        """The approval and name with which a tool is registered, which tell two entries of one list apart."""
        terms = [
            keyword
            for keyword in call.keywords
            if keyword.arg in (None, "name", "name_override") or says.APPROVAL_ARGUMENT.fullmatch(keyword.arg or "")
        ]
        is_wrapped = node is self.start or getattr(node, "value", None) is self.start or node in call.args
        return "".join(sorted(f",{self._render(term, follow=False)}" for term in terms if is_wrapped))

    def _makes_record(self, call: ast.Call) -> bool:
        return any(last_name(value) == "namedtuple" for _, value in self.program.values_of(self.step, call.func))

    def _argument(self, call: ast.Call, node: ast.AST) -> ast.AST | None:
        step, program, name = self.step, self.program, last_name(call.func)
        if _DESCRIBERS.fullmatch(name):
            return None
        if name == "add_node":
            pin_node(self.sites, step, call, self.why)
        for parameter in parameters_given(program, step, call, node):
            self.sites.mark(parameter, self.leads, self.why, is_table=True)
        callees = program.callees(step, call)
        is_framework = says.FRAMEWORKS.match(program.origin(step, call.func) or "")
        collects = is_framework or name in (*COPIERS, *_ADDERS, *WIRING) or not self._in_own_entry
        self.text = (
            f"{name}({self.text}{self._terms(call, node)})" if collects else self._render(call, follow=not callees)
        )
        if name in (*_ADDERS, "add_node") and isinstance(call.func, ast.Attribute):
            self.holders += targets(program, step, call.func.value)
        elif not (collects or callees or name == "partial" or self._makes_record(call)):
            self.sites.use(step, call, self.text, self.leads, self.why)  # Such as a thread pool, which will call it.
            return None
        elif any(callee.function for callee in callees):
            self.pins.add(step, self.text, self.why, node=node)  # If the function hands it back, its calls are traced.
            return None
        return call
