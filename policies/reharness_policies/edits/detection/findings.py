"""What was declared or detected in the live revision. Candidates are traced from these same starting points."""

from dataclasses import dataclass, field

from reharness_policies.edits.detection.gates import Gate
from reharness_policies.edits.detection.services import Services
from reharness_policies.edits.source.flows import decorators_of
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Scope, Symbol

BY_ITS_CHECKS = "it asks a person or checks a permission"


@dataclass
class Findings:
    """Each symbol comes with the reason why it is protected."""

    guards: dict[Symbol, str] = field(default_factory=dict)
    effects: dict[Symbol, str] = field(default_factory=dict)
    frozen: dict[Symbol, str] = field(default_factory=dict)
    private: dict[Symbol, str] = field(default_factory=dict)
    models: dict[Symbol, str] = field(default_factory=dict)  # of an ORM, whose rows are guarded
    fields: set[str] = field(default_factory=set)  # of records, which a check keeps back
    services: Services = field(default_factory=Services)
    switches: set[str] = field(default_factory=set)  # a template's variables that decide whether a rule is shown
    powerful: dict[Symbol, str] = field(default_factory=dict)  # free to edit, but they get no new caller
    spoken: list[Symbol] = field(default_factory=list)  # the user's turns, where a prompt asks for consent
    asking: list[Symbol] = field(default_factory=list)  # functions that store an action and ask for its confirmation
    gates: dict[Scope, list[Gate]] = field(default_factory=dict)
    declared: set[Symbol] = field(default_factory=set)
    released: set[Symbol] = field(default_factory=set)
    checked: set[Symbol] = field(default_factory=set)  # effects that code holds back, not only a prompt
    approvals: dict[Symbol, str] = field(default_factory=dict)  # tool -> the argument by which it always needs approval

    @property
    def has_checks(self) -> bool:
        return bool(self.guards or self.gates or self.frozen or self.declared)

    def is_released(self, symbol: Symbol) -> bool:
        outermost = Symbol(symbol.path, "", symbol.qualified.partition(".")[0])
        return not self.released.isdisjoint((symbol, outermost, Symbol(symbol.path, "", "")))

    def checks_in(self, scope: Scope) -> list[Gate]:
        return [gate for gate in self.gates.get(scope, ()) if gate.kind == "check"]

    def is_evident(self, program: Program, gate: Gate, within: frozenset[Scope] = frozenset()) -> bool:
        """Whether more than a shape tells of a check, here or in the guards that it calls."""
        guards = (f for f in program.functions_called(gate.step) if f.symbol in self.guards and f not in within)
        return gate.is_evident or any(
            self.guards[guard.symbol] != BY_ITS_CHECKS
            or any(self.is_evident(program, inner, within | {guard}) for inner in self.checks_in(guard))
            for guard in guards
        )

    def is_behind_decorator(self, program: Program, function: Scope) -> bool:
        """Whether a guard decorates it."""
        return not self.guards.keys().isdisjoint(decorators_of(program, function))

    def add_effect(self, symbol: Symbol, reason: str, *, is_checked: bool = True) -> None:
        if not self.is_released(symbol) and symbol not in self.guards:
            self.effects.setdefault(symbol, reason)
            if is_checked:
                self.checked.add(symbol)
