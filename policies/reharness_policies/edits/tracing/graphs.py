"""LangGraph joins its nodes by name, so an edge can skip a gate whose code is untouched."""

import ast

from reharness_policies.edits.source.flows import assigned
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Step, last_name, string_of
from reharness_policies.edits.tracing.pins import Why
from reharness_policies.edits.tracing.sites import Sites

WIRING = ("add_node", "add_edge", "add_conditional_edges", "set_entry_point", "set_conditional_entry_point")


def wired(program: Program, name: str) -> list[Step]:
    """The steps that name a node to join it to others."""
    return [step for step in program.quoting(name) if any(last_name(call.func) in WIRING for call in step.calls)]


def pin_node(sites: Sites, step: Step, add_node: ast.Call, why: Why) -> None:
    program = sites.program
    given = add_node.args[0] if add_node.args else add_node
    spellings = [given, *(value for _, value in program.values_of(step, given))]
    pin_wiring(sites, next(filter(None, map(string_of, spellings)), last_name(given)), why)


def pin_wiring(sites: Sites, name: str, why: Why) -> None:
    """Pin every edge, route and jump that names a protected node."""
    program, pins = sites.program, sites.pins
    why = Why("graph_wiring", f"the graph node {name}, which leads to {why.reason}")
    mentions = [
        (at, node) for at in dict.fromkeys(program.quoting(name)) for node in at.above if string_of(node) == name
    ]
    for at, node in mentions:
        for constant in (symbol for symbol in assigned(program, at, node) if not program.is_local(symbol)):
            pins.need(constant, why)
            mentions += [(ref.step, ref.node) for ref in program.references(constant) if not ref.stores]
        around = list(at.climb(node))
        if edges := [call for call in around if isinstance(call, ast.Call) and last_name(call.func) in WIRING]:
            _pin_edge(sites, at, edges[0], node, why)
        elif _may_jump(at, around):
            choice = [node, *(outer for outer in around if isinstance(outer, ast.IfExp))][-1]
            pins.add(at, f"goes {pins.render(at, choice, why)} < {pins.place(at, why)}", why, node=node)
            sites.barriers.ahead_of(at, why)
            for ref in program.references(at.scope.symbol):  # A router protects nothing once it is unplugged.
                for edge in (call for call in ref.step.calls if last_name(call.func) == "add_conditional_edges"):
                    ends = [pins.render(ref.step, end, why, follow=False) for end in edge.args[:2]]
                    pins.add(ref.step, f"routes {ends} < {pins.place(ref.step, why)}", why, ordered=False)


def _may_jump(step: Step, around: list[ast.AST]) -> bool:
    is_key = any(isinstance(outer, (ast.Dict, ast.Subscript, ast.Compare)) for outer in around)
    return bool(step.scope.function) and isinstance(step.node, (ast.Return, ast.Assign)) and not is_key


def _pin_edge(sites: Sites, step: Step, edge: ast.Call, node: ast.AST, why: Why) -> None:
    program, pins, kind = sites.program, sites.pins, last_name(edge.func)
    ends = [pins.render(step, end, why, follow=False) for end in edge.args if not isinstance(end, (ast.Dict, ast.List))]
    outcome = step.label_of(node)
    text = f"{kind} {ends} {outcome}:{step.dump(node)} < {pins.place(step, why)}"
    pins.add(step, text, why, ordered=False, node=node)
    routers = program.bodies_of(step, edge.args[1]) if kind == "add_conditional_edges" and edge.args[1:] else []
    for router in routers:
        pins.bind(router.symbol, why)
        for jump in (step for step in router.steps if isinstance(step.node, ast.Return)):
            is_computed = not isinstance(jump.returned, (ast.Constant, ast.Name, ast.IfExp))
            if is_computed or outcome in jump.strings:
                pins.whole(jump, why)
                sites.barriers.ahead_of(jump, why)
