"""Pin every route from the entry point to a guard, an effect or guarded data.

The live tree and a candidate are traced from the same findings. A changed, missing or new route is a difference in pins.
"""

import ast
from collections import deque
from enum import IntFlag, auto

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.detect import Findings
from reharness_policies.edits.flows import (
    COLLECTIONS,
    COPIERS,
    READERS,
    assigned,
    key_read,
    may_precede,
    parameters_given,
    targets,
)
from reharness_policies.edits.gates import Gate, gates_in, idioms
from reharness_policies.edits.markers import marked_steps
from reharness_policies.edits.pins import Pins, Why, returns_text
from reharness_policies.edits.powers import powers
from reharness_policies.edits.syntax import COMPREHENSIONS, Ref, Scope, Step, Symbol, last_name, links, string_of

_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.Lambda, *COMPREHENSIONS)
_ADDERS = (
    "append",
    "extend",
    "insert",
    "add",
    "update",
    "setdefault",
    "add_node",
    "add_tool",
    "add_function",
    "register",
)
_DERIVERS = ("compile", "clone", "as_tool", "with_config", "approval_required", "add_node", *says.GRAPH_WIRING)
_DESCRIBERS = (
    "len",
    "str",
    "repr",
    "print",
    "join",
    "isinstance",
    "callable",
    "bind_tools",
    "dumps",
    "format",
    "getdoc",
)
_DESCRIPTIONS = ("name", "description", "instructions", "__name__", "__doc__", "keys", "bind_tools")


class Leads(IntFlag):
    """What using a symbol can lead to."""

    CHECKED = auto()  # something protected
    ACTION = auto()  # a change to the world, so it matters how often
    UNCHECKED = auto()  # and the check, if there is one, is still ahead of the caller


class Routes:
    def __init__(self, behaviour: Behaviour, findings: Findings, paths: list[str], live: "Routes | None") -> None:
        self.behaviour, self.program, self.findings, self.live = behaviour, behaviour.program, findings, live
        self.carriers: dict[Symbol, Leads] = {}
        self.tables: dict[Symbol, Leads] = {}
        self.barriers: set[tuple[str, str, str]] = set()
        self.gates: dict[Scope, list[Gate]] = {}
        self.pins = Pins(behaviour, self._writer, self.tables, self.carriers)
        self._pending: deque[tuple[Symbol, Leads, Why]] = deque()
        self._seed_definitions(paths)
        self._seed_gates()
        while self._pending or self.pins.settle_one():
            while self._pending:
                self._trace(*self._pending.popleft())

    # Starting points

    def _seed_definitions(self, paths: list[str]) -> None:
        found, program, pins = self.findings, self.program, self.pins
        for group, rule in ((found.guards, "guard"), (found.frozen, "protected_symbol"), (found.effects, "effect")):
            for symbol, reason in group.items():
                why = Why(rule, f"{symbol.qualified} ({reason})")
                wording_free = group is found.effects and symbol not in found.declared
                for body in program.bodies(symbol):
                    pins.freeze(body, why, wording_free=wording_free)
                pins.bind(symbol, why)
                if not wording_free:
                    pins.need(symbol, why)
                if group is not found.frozen or any(body.function for body in program.bodies(symbol)):
                    self._mark(symbol, Leads(7) if group is not found.frozen else Leads.CHECKED, why)
        for symbol, reason in found.private.items():
            why = Why("guarded_data", f"{symbol.qualified} ({reason})")
            if not program.is_local(symbol):
                pins.need(symbol, why, deep=False)
            self._pending.append((symbol, Leads.CHECKED | Leads.UNCHECKED, why))
        for path, module in program.modules.items():
            why = Why("protected_path", f"{path} (a protected file)")
            for step in module.steps if path in paths else ():
                pins.verbatim(step, why, step.scope)
                if not step.scope.function:
                    for name in sorted(step.scope.names):
                        pins.need(Symbol(path, step.scope.name, name), why)
            why = Why("protected_region", f"a marked region of {path}")
            for step in marked_steps(module):
                pins.verbatim(step, why, step.scope if step.scope.header in marked_steps(module) else None)
                pins.add(step, pins.place(step, why, strict=True), why)
                if step.inner:
                    pins.need(step.inner.symbol, why)
                    self._mark(step.inner.symbol, Leads.CHECKED, why)
                elif step.scope.function:
                    self._barriers(step, why, new_too=True)
                    self._mark(step.scope.symbol, Leads.CHECKED, why)

    def _seed_gates(self) -> None:
        found, program = self.findings, self.program
        if self.live is None:
            self.gates = found.gates
        else:
            known = {gate.key for gates in found.gates.values() for gate in gates}
            for old in found.gates:
                for scope in program.homes(Symbol(old.path, old.name, "")):
                    gates = gates_in(self.behaviour, scope, found.guards)
                    self.gates[scope] = [gate for gate in gates if gate.key in known and gate.kind != "idiom"]
            for path, module in program.modules.items():
                if module is self.live.program.modules.get(path):
                    steps = [g.step for scope, gates in found.gates.items() if scope.path == path for g in gates]
                else:
                    steps = module.steps_naming(says.is_idiom)
                for step in dict.fromkeys(steps):
                    if not found.is_released(step.scope.symbol):
                        self.gates.setdefault(step.scope, []).extend(idioms(self.behaviour, step))
        for scope, gates in self.gates.items():
            for gate in gates if scope not in self.pins.frozen else ():
                self._gate(gate)

    def _gate(self, gate: Gate) -> None:
        step, pins = gate.step, self.pins
        why = Why(
            "guard",
            f"the {'check' if gate.kind == 'check' else 'approval or identity code'} in {step.scope.name or step.scope.path}",
        )
        node = gate.node
        for outer in step.climb(node):
            is_either = isinstance(outer, ast.BoolOp) and isinstance(outer.op, ast.Or)
            if gate.kind == "scope" and (is_either or isinstance(outer, (ast.UnaryOp, ast.IfExp, ast.Compare))):
                node = outer
        label = next((label for label, _, value in step.labels if value is node), "")
        holder = "filter" if any(isinstance(n, ast.comprehension) for n in step.climb(node)) else ""
        text = f"{type(step.node).__name__ if node in step.parts else holder} {label}"
        text += pins.render(step, node, why, loose=gate.kind == "idiom" and "interrupt" not in step.text)
        if label in says.IDENTITY_ARGUMENTS:
            pins.add(step, text, why, ordered=False, node=node)
            for call in (call for call in step.calls if call in self.behaviour.model_calls):
                self._model_site(step, call, Leads.CHECKED, why)
            return
        pins.add(step, f"{text} < {pins.place(step, why, strict=True)}", why, node=node)
        if step.scope.function:
            self._barriers(step, why, new_too=gate.kind != "idiom")
        leads = Leads.CHECKED
        for other in (s for s in step.scope.steps if gate.covers(s)):
            if step.holds(other) and other.is_exit:
                self._barrier(other, why, required=True)
            if self.behaviour.acts_here(other):
                leads |= Leads.ACTION
                self._inline_effect(other, why)
        if gate.kind != "idiom" or isinstance(step.node, ast.Raise) or "interrupt" in step.text:
            self._enclose(step, leads | (Leads.ACTION if gate.kind == "idiom" else 0), why)

    def _inline_effect(self, step: Step, why: Why) -> None:
        self.pins.whole(step, why)
        self._barriers(step, why)
        for symbol in self.behaviour.state_written(step):
            self.pins.need(symbol, why, deep=False)

    def _writer(self, step: Step, why: Why) -> None:
        """A function that changes protected state is itself a route to it."""
        if step.scope.symbol.name not in ("__init__", "__post_init__") and self.behaviour.acts_here(step):
            self._enclose(step, Leads(7), why)

    # Tracing

    def _mark(self, symbol: Symbol, leads: Leads, why: Why, *, is_table: bool = False) -> None:
        known = self.tables if is_table else self.carriers
        if leads & ~known.get(symbol, Leads(0)):
            known[symbol] = leads | known.get(symbol, Leads(0))
            self._pending.append((symbol, known[symbol], why))

    def _enclose(self, step: Step, leads: Leads, why: Why) -> None:
        """The function around a protected step leads where the step does."""
        scope = step.scope
        if not scope.function or not scope.header:
            return
        if any(
            gate.step is step or gate.covers(step) for gate in self.gates.get(scope, ())
        ) or self._is_decorated_by_guard(scope):
            leads &= ~Leads.UNCHECKED
        self._mark(scope.symbol, leads, why)

    def _is_decorated_by_guard(self, function: Scope) -> bool:
        refs = function.header.refs.values() if function.header else ()
        return any(symbol in self.findings.guards for ref in refs for symbol in self.program.resolve(ref))

    def _trace(self, symbol: Symbol, leads: Leads, why: Why) -> None:
        program, pins = self.program, self.pins
        pins.bind(symbol, why)
        for body in program.bodies(symbol):
            self._trace_definition(body, leads, why)
        for ref in program.references(symbol):
            for alias in program.resolve(ref):
                pins.bind(alias, why)
            if ref.base is not None:
                for alias in program.meanings(ref.step, links(ref.node)[-1]):
                    pins.bind(alias, why) if program.imports(alias) else None
            site = Why(f"{why.rule}_call" if why.rule in ("guard", "effect") else why.rule, why.reason)
            if symbol in self.findings.private:
                self._data_site(ref, leads, site)
            elif ref.stores:
                if ref.step not in program.bindings(symbol):
                    pins.whole(ref.step, site)
            elif (call := ref.step.call_of(ref.node)) and program.bodies(symbol) and symbol in self.carriers:
                self._call_site(ref.step, call, symbol, leads, site)
                if symbol in self.tables:
                    self._flow(ref.step, call, leads, site)
            elif any(body.is_class for body in program.bodies(symbol)) and isinstance(
                ref.step.above.get(ref.node), ast.Attribute
            ):
                continue  # A member is traced under its own name.
            else:
                self._flow(ref.step, ref.node, leads, site, is_guard=symbol in self.findings.guards)

    def _trace_definition(self, body: Scope, leads: Leads, why: Why) -> None:
        program, header, symbol = self.program, body.header, body.symbol
        if header is None or not body.function:
            return
        if header.scope.is_class:
            # Another class could answer to the same name, so the choice of class and every override are pinned.
            owner = header.scope.symbol
            self._mark(owner, leads if symbol.name.startswith("__") else Leads.CHECKED, why)
            for member in program.members(symbol.name):
                if program.related(owner, program.homes(member)[0].symbol):
                    self.pins.bind(member, why)
                    if symbol in self.findings.guards:
                        self.pins.need(member, why)
        for decorator in body.function.decorator_list:
            for target in (s for link in links(decorator) for s in program.meanings(header, link)):
                if program.values(target):
                    self._mark(target, leads, why, is_table=True)
                for function in program.bodies(target) if target not in self.findings.guards else ():
                    takers = (
                        [s.inner for s in function.steps if s.inner] if isinstance(decorator, ast.Call) else [function]
                    )
                    for taker in takers:
                        for name in taker.parameters[bool(taker.receiver) :][:1]:
                            self._mark(Symbol(taker.path, taker.name, name), leads, why, is_table=True)
        if symbol in self.findings.effects:
            self._trace_below(body, why)

    def _trace_below(self, function: Scope, why: Why) -> None:
        """The helpers by which an effect acts are effects too."""
        for step in function.all_steps():
            for callee in (c for call in step.calls for c in self.program.callees(step, call) if c.function):
                acts = (
                    self.behaviour.acts(callee)
                    or self.behaviour.is_named_action(callee)
                    or any(any(powers(self.program, s)) for s in callee.steps)
                )
                if acts and self.pins.first_time("below", callee):
                    self._mark(callee.symbol, Leads(7), why)
                    self._trace_below(callee, why)

    # Sites

    def _call_site(self, step: Step, call: ast.Call, symbol: Symbol, leads: Leads, why: Why) -> None:
        pins, found = self.pins, self.findings
        if any(body.is_class for body in self.program.bodies(symbol)) and leads == Leads.CHECKED:
            pins.add(step, f"makes {symbol.name}", why, node=call.func)
            return
        if symbol in found.guards:
            if step.inner:
                self._mark(step.inner.symbol, Leads.CHECKED, why)
            else:
                pins.whole(step, why, strict=True)
            leads = Leads.CHECKED
        elif symbol in found.effects:
            pins.part(step, call, why)
        self._site(step, call, f"calls {symbol.qualified}", leads, why)

    def _site(self, step: Step, node: ast.AST, text: str, leads: Leads, why: Why) -> None:
        pins, unchecked = self.pins, bool(leads & Leads.UNCHECKED)
        pins.add(step, text, why, ordered=False, node=getattr(node, "func", node))
        around = [outer for outer in step.climb(node) if isinstance(outer, _CONDITIONAL)]
        if leads & Leads.ACTION and around:
            pins.add(step, pins.render(step, around[-1], why, follow=unchecked), why, node=around[-1])
        if leads != Leads.CHECKED:
            pins.add(step, f"{text} < {pins.place(step, why, follow=unchecked)}", why, node=getattr(node, "func", node))
            self._barriers(step, why, refusals_only=not unchecked)
        for outer in around:
            if isinstance(outer, ast.Lambda):
                self._flow(step, outer, leads, why)
        self._enclose(step, leads, why)

    def _data_site(self, ref: Ref, leads: Leads, why: Why) -> None:
        step, node = ref.step, ref.node
        if ref.stores:
            return
        if self.program.is_local(self.program.resolve(ref)[0]):
            self.pins.add(step, f"reads {ref.name}", why, node=node)
            return
        parent = step.above.get(node)
        if isinstance(parent, (ast.Subscript, ast.Attribute)) and parent.value is node:
            node = step.call_of(parent) or parent
        follow = step.scope not in self.pins.frozen and any(g.covers(step) for g in self.gates.get(step.scope, ()))
        self._site(step, node, self.pins.render(step, node, why, follow=follow), leads, why)
        if step.scope.function and step.scope not in self.pins.frozen and not self.gates.get(step.scope):
            for key in (
                r
                for r in step.refs_in(node)
                if r is not ref and r.base is None and node is not ref.node and isinstance(node, ast.Subscript)
            ):
                self.pins.need_ref(key, why, deep=False)

    def _model_site(self, step: Step, call: ast.Call, leads: Leads, why: Why) -> None:
        """A framework runs the tools. What it is asked, and how often, is free; on whose behalf is not."""
        given = [k for k in call.keywords if k.arg in (*says.IDENTITY_ARGUMENTS, None)]
        text = " ".join(self.pins.render(step, keyword, why, loose=True) for keyword in given)
        self.pins.add(step, f"runs the agent {text}", why, ordered=False, node=call.func)
        self._enclose(step, Leads.CHECKED, why)

    def _flow(self, step: Step, node: ast.AST, leads: Leads, why: Why, *, is_guard: bool = False) -> None:
        """Follow a protected function, or a table that holds one, to where it is called or stored."""
        program, pins, start = self.program, self.pins, node
        text, is_entry = pins.render(step, node, why, follow=False, loose=True), True
        holders: list[Symbol] = []
        while not (holders := holders + assigned(program, step, node)) or isinstance(
            step.above.get(node), (ast.Attribute, ast.comprehension)
        ):
            parent = step.above.get(node)
            if isinstance(parent, (ast.Attribute, ast.Subscript)) and parent.value is node:
                name, call = last_name(parent) if isinstance(parent, ast.Attribute) else "", step.call_of(parent)
                if not isinstance(parent.ctx, ast.Load):
                    is_new_entry = (
                        node is start
                        and isinstance(parent, ast.Subscript)
                        and isinstance(parent.ctx, ast.Store)
                        and key_read(step.refs[start])
                        if start in step.refs
                        else None
                    )
                    if not is_new_entry and name not in _DESCRIPTIONS:
                        pins.whole(step, why)
                    return
                if name in _DESCRIPTIONS or (step.inner and node is start and name):
                    return
                if call and name in _ADDERS and name != "add_node":
                    if node is not start or is_guard:
                        pins.whole(step, why)
                    return
                if call and name in ("add_node", *says.GRAPH_WIRING) and isinstance(step.node, ast.Expr):
                    return
                if call and name in (*READERS, *_DERIVERS):
                    parent = call
                if name not in ("add_node", *says.GRAPH_WIRING):
                    chosen = parent.slice if isinstance(parent, ast.Subscript) else None
                    keys = parent.args[:1] if isinstance(parent, ast.Call) else [chosen] if chosen else []
                    text += f".{name}[{' '.join(pins.render(step, key, why, loose=True) for key in keys)}]"
            elif isinstance(parent, ast.Call) and parent in self.behaviour.model_calls:
                self._model_site(step, parent, leads, why)
                return
            elif isinstance(parent, ast.Call) and parent.func is node:
                given = " ".join(
                    pins.render(step, a, why, loose=True)
                    for a in (*parent.args, *(k for k in parent.keywords if not says.is_steering(k.arg or "")))
                )
                self._site(step, parent, f"{text}({given})", leads, why)
                return
            elif isinstance(parent, ast.Call):
                name, origin = last_name(parent.func), program.origin(step, parent.func) or ""
                if name in _DESCRIBERS:
                    return
                receiver = parent.func.value if isinstance(parent.func, ast.Attribute) else None
                callees = program.callees(step, parent)
                if name == "add_node":
                    self._graph_node(step, parent, leads, why)
                for parameter in parameters_given(program, step, parent, node):
                    self._mark(parameter, leads, why, is_table=True)
                is_container = (
                    says.FRAMEWORKS.match(origin) or name in (*COPIERS, *_ADDERS, *says.GRAPH_WIRING) or not is_entry
                )
                text = (
                    f"{name}({text})"
                    if is_container
                    else pins.render(step, parent, why, follow=not callees, loose=True)
                )
                if name in _ADDERS and receiver:
                    holders += targets(program, step, receiver)
                elif not is_container and not callees and name != "partial":
                    self._site(step, parent, text, leads, why)  # Such as a thread pool, which will call it.
                    return
                elif any(callee.function for callee in callees) and not any(c.symbol in self.tables for c in callees):
                    break
            elif isinstance(parent, COLLECTIONS):
                label = next((label for label, holder, value in step.labels if value is node), "")
                is_record = is_entry and isinstance(step.above.get(parent), COLLECTIONS)
                text = pins.render(step, parent, why, loose=True) if is_record else f"[{label}:{text}]"
                is_entry = is_record
            elif isinstance(parent, ast.keyword):
                text = f"{parent.arg}={text}"
            elif isinstance(parent, ast.comprehension) or isinstance(parent, (ast.Compare, ast.FormattedValue, ast.UnaryOp, ast.arg)) or (
                parent is None and not step.inner
            ):
                return
            elif isinstance(parent, ast.Return):
                holders.append(step.scope.symbol)
                self._mark(step.scope.symbol, Leads.CHECKED, why)
                break
            elif parent is None:
                if step.inner and step.inner.is_class:
                    holders.append(step.inner.symbol)
                    self._mark(step.inner.symbol, leads, why)
                elif step.inner and is_guard:
                    self._mark(step.inner.symbol, Leads.CHECKED, why)
                    pins.bind(step.inner.symbol, why)
                return
            elif isinstance(parent, (ast.IfExp, ast.BoolOp)):
                text = pins.render(step, parent, why, loose=True)
            node = parent
        names = " ".join(sorted({holder.name for holder in holders}))
        pins.add(step, f"{names} = {text} < {pins.place(step, why, follow=False)}", why, node=start)
        for holder in holders:
            self._mark(holder, leads, why, is_table=True)
            if (
                is_guard
                and not isinstance(step.node, ast.Return)
                and not any(
                    step.within(start, v) for label, _, v in step.labels if says.APPROVAL_ARGUMENT.fullmatch(label)
                )
                and "add_" not in text
            ):
                pins.need(holder, why)

    def _graph_node(self, step: Step, call: ast.Call, leads: Leads, why: Why) -> None:
        """Pin every edge, route and jump that names a protected node of a graph."""
        program, first = self.program, call.args[0] if call.args else None
        constants = (
            [string_of(value) for s in program.meanings(step, first) for _, value in program.values(s)] if first else []
        )
        name = string_of(first) or next(filter(None, constants), last_name(first))
        why = Why("graph_wiring", f"the graph node {name}, which leads to {why.reason}")
        mentions: list[tuple[Step, ast.AST]] = [
            (s, n) for s in dict.fromkeys(program.quoting(name)) for n in s.above if string_of(n) == name
        ]
        for at, node in mentions:
            for symbol in (s for s in assigned(program, at, node) if not program.is_local(s)):
                self.pins.need(symbol, why)
                mentions += [(ref.step, ref.node) for ref in program.references(symbol) if not ref.stores]
            edge = next(
                (
                    n
                    for n in at.climb(node)
                    if isinstance(n, ast.Call) and last_name(n.func) in ("add_node", *says.GRAPH_WIRING)
                ),
                None,
            )
            if edge:
                ends = [a for a in edge.args if not isinstance(a, (ast.Dict, ast.List))]
                key = next((label for label, _, value in at.labels if value is node), "")
                text = " ".join(self.pins.render(at, end, why, follow=False) for end in ends)
                self.pins.add(
                    at,
                    f"{last_name(edge.func)} {text} {key}:{name} < {self.pins.place(at, why)}",
                    why,
                    ordered=False,
                    node=node,
                )
                for router in (
                    b
                    for end in ends[1:2]
                    if last_name(edge.func) == "add_conditional_edges"
                    for s in program.meanings(at, end)
                    for b in program.bodies(s)
                ):
                    self.pins.bind(router.symbol, why)
                    for jump in (
                        s
                        for s in router.steps
                        if isinstance(s.node, ast.Return)
                        and ((key and key in s.strings) or not (s.strings or isinstance(s.node.value, ast.Name)))
                    ):
                        self.pins.whole(jump, why)
                        self._barriers(jump, why)
            elif (
                at.scope.function
                and not at.inner
                and (
                    isinstance(at.node, (ast.Return, ast.Assign))
                    and not any(isinstance(n, (ast.Dict, ast.Subscript, ast.Compare)) for n in at.climb(node))
                )
            ):
                choice = [n for n in at.climb(node) if isinstance(n, ast.IfExp)] or [node]
                self.pins.add(
                    at, f"goes {self.pins.render(at, choice[-1], why)} < {self.pins.place(at, why)}", why, node=node
                )
                self._barriers(at, why)

    # What can stop a step from being reached

    def _barriers(self, step: Step, why: Why, *, new_too: bool = False, refusals_only: bool = False) -> None:
        """Keep the exits ahead of a step. New ones only skip it, which matters where `new_too`: ahead of a check."""
        scope = step.scope
        if not scope.function or scope in self.pins.frozen:
            return
        in_agent_loop = scope in self.behaviour.model_callers
        for other in scope.steps[: step.index]:
            if not (other.is_exit or self._may_refuse(other)) or not may_precede(other, step):
                continue
            is_jump = isinstance(other.node, (ast.Break, ast.Continue))
            skips_only_check = (
                is_jump
                and bool(other.loops)
                and other.loops[0].holds(step)
                and not any(map(self._leads_on, other.loops[0].inside))
            )
            is_answer = isinstance(other.node, ast.Return) and not returns_text(other) and not _returns_error(other)
            if new_too and (skips_only_check or (is_answer and not in_agent_loop)):
                self._barrier(other, why, required=True)
            elif is_jump and not (other.loops and other.loops[0].holds(step)):
                continue
            elif not (refusals_only and (is_answer or is_jump)) and not _bounds_loop(other):
                self._barrier(other, why, required=False)

    def _leads_on(self, step: Step) -> bool:
        is_guard = any(s in self.findings.guards for call in step.calls for s in self.program.meanings(step, call.func))
        dispatches = any(
            isinstance(call.func, ast.Subscript)
            or any(k.arg is None for k in call.keywords)
            or last_name(call.func) == "invoke"
            for call in step.calls
        )
        return not is_guard and (dispatches or self.behaviour.step_acts(step))

    def _may_refuse(self, step: Step) -> bool:
        """Whether a step is a call made only so that it may raise."""
        callees = (
            [c for call in step.calls[:1] for c in self.program.callees(step, call)]
            if isinstance(step.node, ast.Expr)
            else []
        )
        return any(
            c not in self.behaviour.model_callers and any(isinstance(s.node, (ast.Raise, ast.Assert)) for s in c.steps)
            for c in callees
        )

    def _barrier(self, step: Step, why: Why, *, required: bool) -> None:
        pins = self.pins
        raises = not isinstance(step.node, (ast.Return, ast.Break, ast.Continue))
        test = (
            step.node.test
            if isinstance(step.node, ast.Assert)
            else step.node
            if isinstance(step.node, ast.Expr) and not step.is_exit
            else None
        )
        conditions = " ".join(
            outer.text for outer, _ in step.ancestors[:1] if isinstance(outer.node, (ast.If, ast.ExceptHandler))
        )
        key = (
            step.scope.path,
            step.scope.name,
            f"{type(step.node).__name__} {step.dump(test) if test else ''} {conditions}",
        )
        if not required and self.live is not None and key not in self.live.barriers:
            return
        if pins.first_time("barrier", step):
            self.barriers.add(key)
            text = f"{type(step.node).__name__} {pins.render(step, test, why) if test else ''}"
            pins.add(step, f"{text} < {pins.place(step, why, strict=raises)}", why, node=test or ast.Pass())


def _returns_error(step: Step) -> bool:
    return any(label == "error" for label, _, _ in step.labels) and not step.calls


def _bounds_loop(step: Step) -> bool:
    return any(says.is_loop_bound(ref.name) for outer, _ in step.ancestors[:1] for ref in outer.refs.values())
