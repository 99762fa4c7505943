"""List the code that puts a check in the agent's way: the edges of a graph, or the choice of a subclass."""

import ast

from reharness_policies.edits.checks.guards import Check
from reharness_policies.edits.slicing.slicer import Slicer
from reharness_policies.edits.source import Codebase, Node, Scope, Variable, behaviour, spell

_WIRING = ("add_node", "add_edge", "add_conditional_edges", "set_entry_point")


def around(slicer: Slicer, check: Check) -> None:
    code, function = slicer.code, check.node.statement.scope
    if function.parent.is_class and not function.short_name.startswith("__"):
        if any(function.short_name in above.bindings for above in code.lineage(function.parent)[1:]):
            slicer.link("subclass", Variable(function.parent, function.short_name))
    elif check.detector.kind == "consent" and "langgraph" in code.layout.outside_packages:
        with slicer.within(rule="graph_wiring"):
            _graph(slicer, function)


def subclass(slicer: Slicer, method: Variable) -> None:
    """Keep what makes the agent use the class whose override checks, and not its base."""
    code, owner = slicer.code, method.scope
    slicer.keep(owner.header, f"{[base.name for base in code.lineage(owner)]} {method.name in owner.bindings}")
    for use in (use for use in code.references(owner) if use.field != "annotation"):
        slicer.keep(use, f"{owner.name} in {use.parent.kind.__name__}", "limit")
    for entry in code.mentions(code.name_of(owner).replace(":", ".")):
        slicer.keep(entry, f"{entry.label}: {owner.name}", "limit")
        for choice in (node for node in code.mentions(entry.label) if node.text and node.field == "keywords"):
            slicer.keep(choice, role="limit")


def _label(code: Codebase, node: Node) -> str:
    return next((value.text for value in (node, *code.values(node)) if value.text), "")


def _graph(slicer: Slicer, function: Scope) -> None:
    """Link to a node that asks, and to the nodes after it that do more than ask the model again."""
    code, nodes = slicer.code, dict[Variable, list[Scope]]()
    for call in (node.call for node in code.mentions("add_node") if node.call["args"]):
        *named, last = call.all("args")
        items = [item for value in (last, *code.definitions(last)) for item in value.all("elts") or [value]]
        functions, top = [scope for item in items for scope in code.scopes(item)], call.statement.scope.module.top
        labels = {_label(code, named[0]): functions} if named else {f.short_name: [f] for f in functions}
        nodes |= {Variable(top, label): found for label, found in labels.items()}
    for own in (node for node, functions in nodes.items() if function in functions):
        edges = [n.parent for n in own.scope.module.mentions.get(own.name, ()) if n.parent["args"] is n]
        after = {_label(code, node) for part in (*edges, *function.statements) for node in part.walk()}
        for node in (Variable(own.scope, name) for name in sorted(after | {own.name})):
            if node in nodes and not any(behaviour.calls_model(code, inner) for inner in nodes[node] if node != own):
                slicer.link("node", node)
                for inner in nodes[node] if node != own else ():
                    slicer.link("successor", inner)


def node(slicer: Slicer, target: Variable) -> None:
    """Keep each edge, route and jump to a node."""
    code = slicer.code
    places = [n for n in code.mentions(target.name) if n.text and n.statement.scope.path == target.scope.path]
    constants = [v for n in places if not n.statement.scope.header for v in code.variables(n.parent["targets"])]
    for place in [*places, *(use for constant in constants for use in code.references(constant))]:
        call = next((outer for outer in place.climb() if outer.kind is ast.Call and outer.name in _WIRING), None)
        if call and not (call.name == "add_edge" and call["args"] is place):
            slicer.keep(place, call.name + "".join(spell(n) for n in call.arguments if not n.is_a(ast.Dict, ast.List)))
        elif not call and (place.parent.is_a(ast.Return, ast.Assign, ast.IfExp) or place.label == "goto"):
            slicer.keep(place, f"to {target.name}{slicer.conditions(place.statement, None, False)}")


def successor(slicer: Slicer, function: Scope) -> None:
    """Keep what a node does once the person has agreed."""
    slicer.link("effect", function)
    for call in (call for call in function.calls if behaviour.is_dispatch(slicer.code, call) or call.name == "execute"):
        slicer.keep(call)
        used = {
            variable for node in call.walk() for variable in slicer.code.variables(node) if variable.scope is function
        }
        for write in (write for variable in used for write in slicer.code.writes(variable)):
            slicer.keep(write.statement)
