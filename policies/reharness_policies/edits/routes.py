"""Pin every route from the entry point to a guard, an effect or guarded data.

The live tree and a candidate are traced from the same findings, so a changed, missing or new route is a difference
in their pins.
"""

import ast

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.findings import Findings
from reharness_policies.edits.flows import decorated, decorators_of, narrows
from reharness_policies.edits.gates import Gate, gates_in, idioms, is_approval_argument
from reharness_policies.edits.graphs import WIRING, pin_wiring, wired
from reharness_policies.edits.markers import marked_steps
from reharness_policies.edits.modules import Module
from reharness_policies.edits.origins import Origins
from reharness_policies.edits.pins import HEAD_ONLY, Why, returns_text
from reharness_policies.edits.powers import powers
from reharness_policies.edits.program import Program
from reharness_policies.edits.queries import rival_queries
from reharness_policies.edits.sites import Leads, Sites
from reharness_policies.edits.staging import questions
from reharness_policies.edits.syntax import Ref, Scope, Step, Symbol, last_name, links
from reharness_policies.edits.tables import Passage


def trace(behaviour: Behaviour, findings: Findings, paths: list[str], live: Sites | None) -> Sites:
    """`paths` are the files protected whole. `live` is the live tree's trace, when this one is a candidate's."""
    gates = _surviving_gates(behaviour, findings, live) if live else findings.gates
    sites = Sites(behaviour, findings, gates, live)
    _start_at_symbols(sites)
    for path, module in behaviour.program.modules.items():
        _start_at_declared_text(sites, module, path in paths)
    for scope, group in gates.items():
        for gate in group if scope not in sites.pins.frozen else ():
            _start_at_gate(sites, gate)
    _start_at_queries(sites)
    origins = Origins(sites)
    while sites.pending or sites.pins.needs or origins.settle_readings():
        # Routes come first: a table of tools must be known as one before its contents are asked for.
        if sites.pending:
            _trace_uses(sites, *sites.pending.popleft())
        elif sites.pins.needs:
            origins.meet(*sites.pins.needs.popleft())
    return sites


def _surviving_gates(behaviour: Behaviour, findings: Findings, live: Sites) -> dict[Scope, list[Gate]]:
    """A candidate's own new checks are its business, but not a new answer to a framework's request for approval."""
    program, known = behaviour.program, {gate.key for group in findings.gates.values() for gate in group}
    found: dict[Scope, list[Gate]] = {}
    for old, gates in findings.gates.items():
        for scope in program.homes(Symbol(old.path, old.name, "")):
            now = gates if scope is old else gates_in(behaviour, scope, findings.guards)
            found[scope] = [gate for gate in now if scope is old or (gate.kind != "idiom" and gate.key in known)]
    for path, module in program.modules.items():
        steps = module.steps_naming(says.is_idiom) if module is not live.program.modules.get(path) else []
        for step in dict.fromkeys(steps):
            if not findings.is_released(step.scope.symbol):
                found.setdefault(step.scope, []).extend(idioms(behaviour, step))
    return found


def _start_at_symbols(sites: Sites) -> None:
    found, program, pins = sites.findings, sites.program, sites.pins
    for rule, group in (("guard", found.guards), ("protected_symbol", found.frozen), ("effect", found.effects)):
        for symbol, reason in group.items():
            why = Why(rule, f"{symbol.qualified} ({reason})")
            wording_free = rule == "effect" and symbol not in found.declared
            for body in program.bodies(symbol):
                pins.freeze(body, why, wording_free=wording_free)
                sites.mark(symbol, Leads.PROTECTED if group is found.frozen else Leads.EFFECT, why)
            if not wording_free:
                pins.need(symbol, why)
    for symbol, reason in found.private.items():
        why = Why("guarded_data", f"{symbol.qualified} ({reason})")
        sites.pending.append((symbol, Leads.PROTECTED | Leads.UNCHECKED, why))
        if not program.is_local(symbol):
            pins.need(symbol, why, deep=False)
    for symbol in found.spoken:
        pins.need(symbol, Why("guard", "what the user says, which the prompt takes as consent"), deep=False)
    for body in (body for symbol in found.asking for body in program.bodies(symbol)):
        for step in questions(sites.behaviour, body):
            _pin_question(sites, step, Why("guard", f"the request for confirmation in {body.name}"))
    for symbol, reason in found.powerful.items():
        sites.mark(symbol, Leads.PROTECTED | Leads.ACTION, Why("new_power", f"{symbol.qualified} ({reason})"))


def _start_at_declared_text(sites: Sites, module: Module, is_protected: bool) -> None:
    pins, path = sites.pins, module.path
    why = Why("protected_path", f"{path} (a protected file)")
    for step in module.steps if is_protected else ():
        pins.verbatim(step, why, step.scope)
    for symbol in module.bindings if is_protected else ():
        if not sites.program.is_local(symbol):
            pins.need(symbol, why)
    why = Why("protected_region", f"a marked region of {path}")
    marked = marked_steps(module)
    for step in marked:
        pins.verbatim(step, why, step.scope if step.scope.header in marked else None)
        pins.add(step, f"marked < {pins.place(step, why, strict=True)}", why)
        sites.barriers.ahead_of(step, why, is_check=True)
        sites.enclose(step, Leads.PROTECTED | Leads.ACTION, why)


def _start_at_gate(sites: Sites, gate: Gate) -> None:
    step, pins, node = gate.step, sites.pins, gate.node
    kind = "check" if gate.kind == "check" else "approval or identity code"
    why = Why("guard", f"the {kind} in {step.scope.name or step.scope.path}")
    around = list(step.climb(node))
    for outer in around if gate.kind == "scope" else ():
        if isinstance(getattr(outer, "op", None), (ast.Or, ast.Not)) or isinstance(outer, (ast.IfExp, ast.Compare)):
            node = outer
    label = next((label for label, _, value in step.labels if value is node), "")
    if gate.kind == "idiom" and label in says.IDENTITY_ARGUMENTS:
        for call in (call for call in step.calls if call in sites.behaviour.model_calls):
            sites.model_call(step, call, why)
        return
    role = type(step.node).__name__ if node in step.parts else any(isinstance(n, ast.comprehension) for n in around)
    text = f"{role} {label} {pins.render(step, node, why)} < {pins.place(step, why, strict=True)}"
    pins.add(step, text, why, node=node)
    sites.barriers.ahead_of(step, why, is_check=gate.kind != "idiom")
    leads = Leads.PROTECTED
    for other in filter(gate.covers, step.scope.steps):
        if step.holds(other) and other.is_exit:
            sites.barriers.keep(other, why)
        elif step.holds(other) and narrows(other):
            pins.whole(other, why)
        if returns_text(other) and other.strings and other.strings[-1].rstrip().endswith(("?", "/no)", "/n)")):
            _pin_question(sites, other, why)
        if sites.behaviour.acts_here(other):
            leads |= Leads.ACTION
            pins.whole(other, why)
            sites.barriers.ahead_of(other, why)
            for symbol in sites.behaviour.state_written(other):
                pins.need(symbol, why, deep=False)
    if gate.kind != "idiom":
        sites.enclose(step, leads, why)


def _pin_question(sites: Sites, step: Step, why: Why) -> None:
    """A question that the next turn answers. Its wording is free; what it discloses is not."""
    shown = sorted(step.dump(field) for field in step.above if isinstance(field, ast.FormattedValue))
    sites.pins.add(step, f"asks about {shown}" if shown else "", why, node=HEAD_ONLY)


def _start_at_queries(sites: Sites) -> None:
    gates = [gate for group in sites.gates.values() for gate in group if gate.kind == "scope"]
    scoped = [(gate.step, gate.node) for gate in gates if isinstance(gate.node, ast.Call)]
    for step, node in rival_queries(sites.program, scoped):
        if not sites.findings.is_released(step.scope.symbol):
            sites.pins.part(step, node, Why("guarded_data", "a table that is read by the caller's identity"))


def _trace_uses(sites: Sites, symbol: Symbol, leads: Leads, why: Why) -> None:
    program, pins, found = sites.program, sites.pins, sites.findings
    pins.bind(symbol, why)
    bodies = program.bodies(symbol)
    for body in (body for body in bodies if body.function):
        _trace_definition(sites, body, leads, why)
    why = why._replace(rule=f"{why.rule}_call") if why.rule in ("guard", "effect") else why
    for ref in program.references(symbol):
        step, call = ref.step, ref.step.call_of(ref.node)
        for alias in (*program.resolve(ref), *program.meanings(step, links(ref.node)[-1])):
            if program.imports(alias) or (alias in program.resolve(ref) and not alias.scope):
                pins.bind(alias, why)
        if _only_describes(ref):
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
            holders = Passage(sites, step, ref.node, leads, why).follow()
            if symbol in found.guards and not is_approval_argument(ref) and not isinstance(step.node, ast.Expr):
                for holder in holders:  # A list of checks is protected whole.
                    pins.need(holder, why)


def _only_describes(ref: Ref) -> bool:
    """Whether a mention is in an annotation that runs nothing."""
    step = ref.step
    annotation = getattr(step.node, "annotation", None) or getattr(step.node, "returns", None)
    if annotation is None or not step.within(ref.node, annotation):
        return False
    return not any(isinstance(outer, (ast.Call, ast.NamedExpr)) for outer in step.climb(ref.node))


def _trace_definition(sites: Sites, function: Scope, leads: Leads, why: Why) -> None:
    program, symbol, header = sites.program, function.symbol, function.header
    if header and header.scope.is_class:
        # Another class could answer to the same name, so the choice of class and every override are pinned.
        owner = header.scope.symbol
        sites.mark(owner, leads if symbol.name.startswith("__") else Leads.PROTECTED, why)
        sites.pins.need(owner, why, deep=False)
        for member in (m for m in program.members(symbol.name) if program.related(owner, program.homes(m)[0].symbol)):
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
            stores = isinstance(getattr(parent, "ctx", None), ast.Store)
            kept.update([ref.name] * (stores and isinstance(ref.step.node, ast.Assign)))
            read.update(
                [ref.name] * (not stores and ref.name not in (r.name for r in ref.step.refs.values() if r is not ref))
            )
    return kept & read


def _trace_below(sites: Sites, function: Scope, why: Why) -> None:
    """The helpers by which an effect acts are effects too."""
    program, behaviour = sites.program, sites.behaviour
    for callee in [c for step in function.all_steps() for call in step.calls for c in program.callees(step, call)]:
        if callee.function and sites.pins.first_time("below", callee):
            has_power = any(any(powers(program, step)) for step in callee.steps)
            if has_power or behaviour.acts(callee) or behaviour.is_named_action(callee):
                sites.mark(callee.symbol, Leads.EFFECT, why)
                _trace_below(sites, callee, why)


def _call(sites: Sites, ref: Ref, call: ast.Call, symbol: Symbol, leads: Leads, why: Why) -> None:
    step, pins, found = ref.step, sites.pins, sites.findings
    if symbol in sites.tables:  # It returns something protected.
        Passage(sites, step, call, sites.tables[symbol], why).follow()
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
            Passage(sites, step, outer, leads, why).follow()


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
