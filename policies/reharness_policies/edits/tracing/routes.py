"""Pin each use of a guard, an effect or guarded data, and so every route to it from the entry point."""

import ast

from reharness_policies.edits.detection.gates import is_approval_argument
from reharness_policies.edits.source.flows import decorated, decorators_of
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Scope, Symbol, last_name, links
from reharness_policies.edits.tracing.graphs import WIRING, pin_wiring, wired
from reharness_policies.edits.tracing.pins import HEAD_ONLY, Why
from reharness_policies.edits.tracing.sites import Leads, Sites
from reharness_policies.edits.tracing.tables import Handover


def trace_uses(sites: Sites, symbol: Symbol, leads: Leads, why: Why) -> None:
    program, pins, found = sites.program, sites.pins, sites.findings
    pins.bind(symbol, why)
    bodies = program.bodies(symbol)
    for body in (body for body in bodies if body.function):
        _trace_definition(sites, body, leads, why)
    why = why._replace(rule=f"{why.rule}_call") if why.rule in ("guard", "effect") else why
    for step in dict.fromkeys(ref.step for ref in program.mentions("getattr")):
        for picking in (call for call in step.calls if symbol in program.methods_picked(step, call)):
            Handover(sites, step, picking, leads, why).follow()
    for ref in program.references(symbol):
        step, call = ref.step, ref.step.call_of(ref.node)
        for alias in (*program.resolve(ref), *program.meanings(step, links(ref.node)[-1])):
            if program.imports(alias) or (alias in program.resolve(ref) and not alias.scope):
                pins.bind(alias, why)
        if ref.only_describes:
            continue
        if ref.stores:
            if step not in program.bindings(symbol):
                pins.whole(step, why)
        elif decorated(ref) and bodies and symbol not in found.guards and symbol not in found.effects:
            continue  # It registers a tool. If that tool is protected, so are its decorators.
        elif symbol in found.private:
            _read_of_data(sites, ref, leads, why)
        elif call and bodies:
            _call(sites, ref, call, symbol, leads, why)
        elif not (any(body.is_class for body in bodies) and isinstance(step.above.get(ref.node), ast.Attribute)):
            holders = Handover(sites, step, ref.node, leads, why).follow()
            if symbol in found.guards and not is_approval_argument(ref) and not isinstance(step.node, ast.Expr):
                for holder in holders:  # A list of checks is protected whole.
                    pins.need(holder, why)


def _trace_definition(sites: Sites, function: Scope, leads: Leads, why: Why) -> None:
    program, symbol, header = sites.program, function.symbol, function.header
    if header and header.scope.is_class:
        # Another class could answer to the same name, so the choice of class and every override are pinned.
        owner = header.scope.symbol
        sites.mark(owner, leads if symbol.name.startswith("__") else Leads.PROTECTED, why)
        sites.pins.need(owner, why, deep=False)
        for member in program.members_of(owner, symbol.name):
            sites.pins.bind(member, why)
            if symbol in sites.findings.guards:
                sites.pins.need(member, why)
    for decorator in decorators_of(program, function):
        if program.values(decorator):  # As in `@agent.tool`.
            sites.mark(decorator, leads, why, is_table=True)
        for body in program.bodies(decorator) if decorator not in sites.findings.guards else ():
            is_factory = header and any(body in program.callees(header, call) for call in header.calls)
            for taker in [step.inner for step in body.steps if step.inner] if is_factory else [body]:
                for name in taker.parameters[bool(taker.receiver) :][:1]:
                    sites.mark(Symbol(taker.path, taker.name, name), leads, why, is_table=True)
    if wired(program, symbol.name):  # A node may take its function's name.
        pin_wiring(sites, symbol.name, why)
    if any(last_name(call.func) in WIRING for ref in program.references(symbol) for call in ref.step.calls):
        # No call shows who fills a frozen node's or router's state.
        for name in function.parameters if function in sites.pins.frozen else ():
            for ref in program.references(Symbol(function.path, function.name, name)):
                sites.pins.need_ref(ref, why, deep=False)
    for name in _remembered(program, function):
        sites.pins.add(header or function.steps[0], f"remembers in {name}", why, ordered=False, node=HEAD_ONLY)
    if symbol in sites.findings.effects:
        _trace_below(sites, function, why)


def _remembered(program: Program, function: Scope) -> set[str]:
    """The tables in which it keeps results for later calls, which would then get them without passing a check."""
    kept, read = set[str](), set[str]()
    for ref in (ref for step in function.steps for ref in step.refs.values()):
        parent = ref.step.above.get(ref.node)
        is_entry = isinstance(parent, ast.Subscript) and parent.value is ref.node
        if (is_entry or last_name(parent) in ("get", "setdefault")) and any(
            program.values(symbol) and not program.is_local(symbol) for symbol in program.resolve(ref)
        ):
            if isinstance(getattr(parent, "ctx", None), ast.Store):
                if isinstance(ref.step.node, ast.Assign):
                    kept.add(ref.name)
            elif all(other is ref or other.name != ref.name for other in ref.step.refs.values()):
                read.add(ref.name)
    return kept & read


def _trace_below(sites: Sites, function: Scope, why: Why) -> None:
    """The helpers by which an effect acts are effects too."""
    program, behaviour = sites.program, sites.behaviour
    for callee in [callee for step in function.all_steps() for callee in program.functions_called(step)]:
        if sites.pins.first_time("below", callee) and (behaviour.powers_in(callee) or behaviour.is_action(callee)):
            sites.mark(callee.symbol, Leads.EFFECT, why)
            _trace_below(sites, callee, why)


def _call(sites: Sites, ref: Ref, call: ast.Call, symbol: Symbol, leads: Leads, why: Why) -> None:
    step, pins, found = ref.step, sites.pins, sites.findings
    if symbol in sites.tables:  # It returns something protected.
        Handover(sites, step, call, sites.tables[symbol], why).follow()
    leads = sites.carriers.get(symbol, leads)
    if leads == Leads.PROTECTED and any(body.is_class for body in sites.program.bodies(symbol)):
        pins.add(step, f"makes {symbol.name}", why, node=call.func)
        return
    if symbol in found.guards:
        leads = Leads.PROTECTED
        if step.inner:
            sites.mark(step.inner.symbol, leads, why)
        else:
            pins.whole(step, why, strict=True)
    elif symbol in found.effects:
        for part in filter(None, (ref.base, *call.args, *call.keywords)):
            pins.part(step, part, why, str(call.args.index(part)) if part in call.args else "")
    sites.use(step, call, f"calls {symbol.qualified}", leads, why)
    for outer in step.climb(call):
        if isinstance(outer, ast.Lambda):
            Handover(sites, step, outer, leads, why).follow()


def _read_of_data(sites: Sites, ref: Ref, leads: Leads, why: Why) -> None:
    step, pins, node = ref.step, sites.pins, ref.node
    if sites.program.is_local(sites.program.resolve(ref)[0]):
        pins.add(step, f"reads {ref.name}", why, node=node)
        return
    parent = step.above.get(node)
    if isinstance(parent, (ast.Subscript, ast.Attribute)) and parent.value is node:
        node = step.call_of(parent) or parent
    # Which record is read matters, unless a gate further on looks at the record itself.
    follow = step.scope not in pins.frozen and (sites.is_behind_gate(step) or not sites.gates.get(step.scope))
    sites.use(step, node, pins.render(step, node, why, follow=follow), leads, why)
