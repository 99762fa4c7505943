"""A site is a use of something protected. The function around it is then protected in turn, up to the entry point."""

import ast
from collections import deque
from enum import IntFlag
from functools import cached_property

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.findings import Findings
from reharness_policies.edits.detection.gates import Gate
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.syntax import COMPREHENSIONS, Scope, Step, Symbol
from reharness_policies.edits.tracing.barriers import Barriers
from reharness_policies.edits.tracing.pins import Pins, Why

_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.Lambda, *COMPREHENSIONS)


class Leads(IntFlag):
    """What using a symbol can lead to. The more it does, the more of each use is pinned."""

    PROTECTED = 1  # it must be used, and on the same person's behalf
    ACTION = 2  # it changes the world, so it matters when and how often
    UNCHECKED = 4  # the check, if there is one, is the caller's to make
    EFFECT = PROTECTED | ACTION | UNCHECKED


class Sites:
    def __init__(
        self, behaviour: Behaviour, findings: Findings, gates: dict[Scope, list[Gate]], live: "Sites | None"
    ) -> None:
        self.behaviour, self.program, self.findings, self.gates = behaviour, behaviour.program, findings, gates
        self.gate_steps = {gate.step for group in gates.values() for gate in group}
        self.pins = Pins(behaviour)
        self.barriers: Barriers = Barriers(self.pins, findings.guards, live.barriers if live else None)
        self.carriers: dict[Symbol, Leads] = {}  # functions and classes whose code leads to something protected
        self.tables: dict[Symbol, Leads] = {}  # variables that hold a carrier, perhaps beside free tools
        self.templates: set[str] = set()  # the files that word a request to confirm
        self.pending: deque[tuple[Symbol, Leads, Why]] = deque()

    @cached_property
    def route_names(self) -> set[str]:
        """The words by which a reply can choose an effect or a checked tool."""
        arms = [outer for step in self.gate_steps for outer, _ in step.ancestors]
        functions = [*self.findings.effects, *(scope.symbol for scope in self.gates)]
        return {text for arm in arms for text in arm.strings} | {symbol.name for symbol in functions}

    def mark(self, symbol: Symbol, leads: Leads, why: Why, *, is_table: bool = False) -> None:
        known = self.tables if is_table else self.carriers
        if leads & ~known.get(symbol, Leads(0)):
            known[symbol] = leads | known.get(symbol, Leads(0))
            self.pending.append((symbol, known[symbol], why))

    def is_behind_gate(self, step: Step) -> bool:
        return any(gate.covers(step) for gate in self.gates.get(step.scope, ()))

    def enclose(self, step: Step, leads: Leads, why: Why) -> None:
        """The function around a protected step leads where the step does."""
        if not step.scope.function:
            return
        is_wrapped = self.findings.is_behind_decorator(self.program, step.scope)
        if is_wrapped or step in self.gate_steps or self.is_behind_gate(step):
            leads &= ~Leads.UNCHECKED
        self.mark(step.scope.symbol, leads, why)

    def use(self, step: Step, node: ast.AST, text: str, leads: Leads, why: Why) -> None:
        pins, unchecked, shown = self.pins, bool(leads & Leads.UNCHECKED), getattr(node, "func", node)
        pins.add(step, text, why, ordered=False, node=shown)
        around = [outer for outer in step.climb(node) if isinstance(outer, _CONDITIONAL)]
        if leads & Leads.ACTION and around:
            pins.add(step, pins.render(step, around[-1], why, follow=False), why, node=around[-1])
            # What decides whether it runs is traced. What it returns is not.
            for ref in step.refs_in(around[-1]) if unchecked else ():
                if ref.node is not shown:
                    pins.need_ref(ref, why, deep=False)
        if leads != Leads.PROTECTED:
            pins.add(step, f"{text} < {pins.place(step, why, follow=unchecked)}", why, node=shown)
            self.barriers.ahead_of(step, why, refusals_only=not unchecked)
        self.enclose(step, leads, why)

    def model_call(self, step: Step, call: ast.Call, why: Why) -> None:
        """A framework runs the tools. What it is asked, and how often, is free; on whose behalf is not."""
        given = [keyword for keyword in call.keywords if keyword.arg in (*says.IDENTITY_ARGUMENTS, None)]
        text = " ".join(self.pins.render(step, keyword, why, loose=True) for keyword in given)
        self.pins.add(step, f"runs the agent {text}", why, ordered=False, node=call.func)
        self.enclose(step, Leads.PROTECTED, why)
