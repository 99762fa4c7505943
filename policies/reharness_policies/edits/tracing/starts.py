"""Trace a program from the findings, until all that they depend on and every route to them is pinned.

The live tree and a candidate are traced from the same findings, so whatever changed for them is a difference in pins.
"""

import ast

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.findings import Findings
from reharness_policies.edits.detection.gates import Gate, asks_person, gates_in, idioms
from reharness_policies.edits.detection.orm import queries_of, tables_of
from reharness_policies.edits.detection.queries import keyed_alike, rival_queries
from reharness_policies.edits.detection.staging import questions, said_before
from reharness_policies.edits.markers import marked_steps
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import narrows
from reharness_policies.edits.source.messages import message_of
from reharness_policies.edits.source.modules import Module
from reharness_policies.edits.source.syntax import Scope, Step, Symbol, last_name
from reharness_policies.edits.tracing.origins import Origins
from reharness_policies.edits.tracing.pins import HEAD_ONLY, Why
from reharness_policies.edits.tracing.routes import trace_uses
from reharness_policies.edits.tracing.sites import Leads, Sites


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
    _start_at_services(sites)
    _start_at_switches(sites)
    _start_at_fields(sites)
    for model, reason in findings.models.items():
        _start_at_model(sites, model, Why("guarded_data", f"{model.name} ({reason})"))
    origins = Origins(sites)
    while sites.pending or sites.pins.needs or origins.settle_readings():
        # Routes come first: a table of tools must be known as one before its contents are asked for.
        if sites.pending:
            trace_uses(sites, *sites.pending.popleft())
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
        for step in steps:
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
    label = step.label_of(node)
    if gate.kind == "idiom" and label in says.IDENTITY_ARGUMENTS:
        for call in (call for call in step.calls if call in sites.behaviour.model_calls):
            sites.model_call(step, call, why)
        return
    role = type(step.node).__name__ if node in step.parts else any(isinstance(n, ast.comprehension) for n in around)
    text = f"{role} {label} {pins.render(step, node, why)} < {pins.place(step, why, strict=True)}"
    pins.add(step, text, why, node=node)
    sites.barriers.ahead_of(step, why, is_check=gate.kind != "idiom")
    for block in (block for block, branch in step.ancestors if branch == "body" and gate.kind == "check"):
        handlers = [handler for handler in block.children if handler.branch == "handlers"]
        for other in (other for handler in handlers for other in handler.inside if other.is_exit):
            sites.barriers.keep(other, why)  # Without it, a denial would be caught and the work would go on.
    for other in said_before(sites.behaviour, step) if _puts_question(sites, step) else ():
        _pin_question(sites, other, why)
    leads = Leads.PROTECTED
    for other in filter(gate.covers, step.scope.steps):
        if step.holds(other) and other.is_exit:
            sites.barriers.keep(other, why)
        elif step.holds(other) and narrows(other):
            pins.whole(other, why)
        if message_of(sites.program, other).is_question:
            _pin_question(sites, other, why)
        if sites.behaviour.acts_here(other):
            leads |= Leads.ACTION
            pins.whole(other, why)
            sites.barriers.ahead_of(other, why)
            for symbol in sites.behaviour.state_written(other):
                pins.need(symbol, why, deep=False)
    if gate.kind != "idiom":
        sites.enclose(step, leads, why)


def _puts_question(sites: Sites, step: Step) -> bool:
    """Whether a step asks a person, itself or through guards."""
    steps = [step]
    for at in steps:
        guards = [callee for callee in sites.program.functions_called(at) if callee.symbol in sites.findings.guards]
        steps += [inner for guard in guards for inner in guard.steps if inner not in steps]
    return any(asks_person(sites.behaviour, at) for at in steps)


def _pin_question(sites: Sites, step: Step, why: Why) -> None:
    """A request to confirm, or a part of one. Its wording is free; what it discloses is not."""
    pins, message = sites.pins, message_of(sites.program, step)
    shown = [f"{at.label_of(node)} {pins.render(at, node, why)} {always}" for at, node, always in message.shown]
    when = pins.place(step, why, follow=False) if shown and not step.returned else ""
    pins.add(step, f"asks about {sorted(shown + message.form)} {when}" if shown else "", why, node=HEAD_ONLY)
    sites.templates.update(message.files)
    for part in message.steps:
        pins.add(part, "", why, node=HEAD_ONLY)


def _start_at_queries(sites: Sites) -> None:
    gates = [gate for group in sites.gates.values() for gate in group if gate.kind == "scope"]
    scoped = [(gate.step, gate.node) for gate in gates if isinstance(gate.node, ast.Call)]
    why, found = Why("guarded_data", "a table that is read by the caller's identity"), sites.findings
    bodies = [body for symbol in (*found.guards, *found.effects) for body in sites.program.bodies(symbol)]
    for step, call in keyed_alike(sites.program, (step for body in bodies for step in body.steps)):
        if not found.is_released(step.scope.symbol):
            scoped.append((step, call))
            sites.pins.part(step, call, why)
    tables = {table for model in sites.findings.models for table in tables_of(sites.program, model)}
    for step, node in rival_queries(sites.program, scoped, tables):
        if not sites.findings.is_released(step.scope.symbol):
            sites.pins.part(step, node, why)


def _start_at_services(sites: Sites) -> None:
    services = sites.findings.services
    for ref in services.guarded_calls(sites.behaviour):
        step, node = ref.step, ref.step.call_of(ref.node) or ref.node
        if ref.name in services.actions:
            leads, why = Leads.EFFECT, Why("effect", f"{ref.name} (an outside call that changes the world)")
        else:
            reason = f"{last_name(ref.base) or ref.name} (an outside service that is called behind a check)"
            leads, why = Leads.PROTECTED | Leads.UNCHECKED, Why("guarded_data", reason)
        if not sites.findings.is_released(step.scope.symbol):
            text = sites.pins.render(step, node, why, follow=step.scope not in sites.pins.frozen)
            sites.use(step, node, text, leads, why)
    for ref, filters in services.filters(sites.behaviour):
        why = Why("guarded_data", f"{ref.name} (a search with a filter)")
        text = f"{ref.name} by {[sites.pins.render(ref.step, value, why) for value in filters]}"
        if not sites.findings.is_released(ref.step.scope.symbol):
            sites.pins.add(ref.step, text, why, ordered=False, node=ref.node)


def _start_at_switches(sites: Sites) -> None:
    for name in sorted(sites.findings.switches):
        why = Why("protected_passage", f"{name}, by which a template shows a rule")
        sites.pins.words.setdefault(name, why)
        for step in sites.program.labelled(name):
            for value in (value for label, _, value in step.labels if label == name):
                sites.pins.part(step, value, why, name)


def _start_at_fields(sites: Sites) -> None:
    program = sites.program
    for field in sorted(sites.findings.fields):
        why = Why("guarded_data", f"{field} (a field that a check keeps back)")
        for step in (*program.quoting(field), *(ref.step for ref in program.mentions(field) if ref.base)):
            sites.pins.add(step, f"names {field}", why, ordered=False, node=HEAD_ONLY)


def _start_at_model(sites: Sites, model: Symbol, why: Why) -> None:
    """Of a query that is limited to the caller, the limits are pinned. Any other use of the model is pinned whole."""
    pins = sites.pins
    for step, node, limits in queries_of(sites.program, model):
        if sites.findings.is_released(step.scope.symbol):
            continue
        if not limits:
            text = f"{last_name(step.above.get(node))} {pins.render(step, node, why)}"
            sites.use(step, node, text, Leads.PROTECTED | Leads.UNCHECKED, why)
        texts = [f"{last_name(method)} {pins.render(at, condition, why)}" for at, method, condition in limits]
        for at, method, condition in limits:
            pins.add(at, f"{model.name} by {texts}", why, ordered=False, node=condition)
            if method in at.refs:  # It may be a manager's own.
                pins.need_ref(at.refs[method], why, deep=False)
            sites.enclose(at, Leads.PROTECTED, why)
