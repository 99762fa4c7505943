"""Meet a need: pin every step that sets or changes the value, back to a model call or to the entry point."""

import ast
from itertools import product

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.flows import arguments, calls_of, default, key_read, reaching
from reharness_policies.edits.source.mutations import Aliases, Mutations
from reharness_policies.edits.source.syntax import (
    Scope,
    Step,
    Symbol,
    last_name,
    links,
    parts_of,
    sets_entry,
    string_of,
)
from reharness_policies.edits.tracing.pins import HEAD_ONLY, Need, Why
from reharness_policies.edits.tracing.replies import Reading
from reharness_policies.edits.tracing.sites import Leads, Sites


class Origins:
    def __init__(self, sites: Sites) -> None:
        self.sites, self.pins, self.behaviour, self.program = sites, sites.pins, sites.behaviour, sites.program
        # One search for each way in which what it finds is treated.
        aliases = Aliases(self.program)
        self._searches = {
            kind: Mutations(aliases, enters_conversations=kind[1] or kind[2])
            for kind in product((False, True), repeat=3)
        }
        self._readings: list[tuple[Need, Reading, Why]] = []

    def settle_readings(self) -> bool:
        """Leave each reading of a reply free, unless it has a rival. Returns whether that raised further needs."""
        pins, readings = self.pins, self._readings
        bound = {step for _, reading, _ in readings for step in reading.bindings}
        self._readings = []
        for need, reading, why in readings:
            if reading.has_rival(bound):
                for step in reading.bindings:
                    self._binding(step, need.key, why)
                continue
            self._readings.append((need, reading, why))
            reading.pin(why)
        return bool(pins.needs) or len(self._readings) < len(readings)

    def meet(self, need: Need, why: Why) -> None:
        program, pins, symbol = self.program, self.pins, need.symbol
        pins.bind(symbol, why)
        homes = program.homes(symbol)
        if not homes or program.imports(symbol) or symbol.name == homes[0].receiver:
            return
        if symbol in self.sites.tables and not need.deep:
            return
        for body in program.bodies(symbol):
            self._body(body, need.deep, why)
        bindings = [step for step in program.bindings(symbol) if not (step.inner and step.inner.symbol == symbol)]
        if says.is_conversation(symbol.name):
            # A conversation is the model's to fill. What must not be forged is what the user said.
            is_judged = need.deep or need.at in self.sites.gate_steps
            for step in (*bindings, *self._writes(need, why)) if is_judged else ():
                if not {"user", "human"}.isdisjoint(step.strings):
                    pins.add(step, "speaks as the user", why, node=HEAD_ONLY)
            return
        writes = self._writes(need, why)
        if need.at:
            bindings = reaching(bindings, program.bindings(symbol), need.at)
        if not need.deep and bindings and all(map(self._is_model_reply, bindings)):
            pins.add(bindings[0], f"{symbol.name} is a model's reply []", why, ordered=False, node=HEAD_ONLY)
            for step in (step for step in bindings if self._follows_its_check(step, symbol.name)):
                pins.add(step, f"{symbol.name} is asked for again", why)
        elif need.at and bindings and not need.deep and (reading := Reading(self.sites, symbol, bindings)).is_plain:
            self._readings.append((need, reading, why))
        else:
            for step in bindings:
                self._binding(step, need.key, why)
        for step in writes:
            pins.whole(step, why)
        for step in (*bindings, *writes) if not program.is_local(symbol) else ():
            if self.behaviour.acts_here(step):  # A function that changes protected state is a route to it.
                self.sites.enclose(step, Leads.EFFECT, why)
        for home in (home for home in homes if symbol.name in home.parameters or home.is_class):
            self._input(home, symbol.name, need.key, why)

    def _body(self, body: Scope, deep: bool, why: Why) -> None:
        pins, asks_model = self.pins, body in self.behaviour.model_callers
        if body.is_class:
            for step in body.steps:
                name = step.inner.symbol.name if step.inner else ""
                is_hook = (name.startswith("__") and name != "__init__") or any(
                    "validator" in used for used in step.names
                )
                if step.inner and is_hook:
                    pins.need(step.inner.symbol, why, deep=deep)
        elif deep or not (asks_model or body.symbol in self.sites.carriers):
            pins.freeze(body, why)
        elif not asks_model and body not in pins.frozen:
            for step in (step for step in body.steps if isinstance(step.node, ast.Return) and not step.returns_text):
                pins.whole(step, why)

    def _writes(self, need: Need, why: Why) -> list[Step]:
        symbol, bindings = need.symbol, self.program.bindings(need.symbol)
        is_local, is_conversation = self.program.is_local(symbol), says.is_conversation(symbol.name)
        search = self._searches[is_local, is_conversation, says.is_conversation(need.key or "")]
        found: list[Step] = []
        is_given = any(symbol.name in home.parameters for home in self.program.homes(symbol))
        for ref in self.program.references(symbol):
            if need.key and key_read(ref) not in (need.key, None):
                continue
            if not (need.key or need.deep) and says.is_conversation(key_read(ref) or ""):
                continue  # A session's history is the model's to fill.
            is_for_next_turn = is_given and need.key and key_read(ref) == need.key
            if need.at and not is_for_next_turn and not reaching([ref.step], bindings, need.at):
                continue
            if ref.step is need.at and isinstance(ref.step.above.get(ref.node), ast.Return):
                continue  # From here on it is the caller's, who has needs of its own.
            is_changed, steps = search.through(ref) if bindings or is_local else (False, [])  # else a builtin
            found += [*steps, ref.step] if ref.stores and ref.step not in bindings else steps
            if is_changed and not is_conversation:
                self.pins.add(ref.step, f"lets {ref.name} change", why, node=ref.node)
        return list(dict.fromkeys(found))

    def _is_model_reply(self, step: Step) -> bool:
        match step.node:
            case ast.Assign(value=ast.Constant(value=None)):
                return step.scope in self.behaviour.model_callers
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return any(self.pins.is_model_call(step, link) for link in links(value))
        return False

    def _follows_its_check(self, step: Step, name: str) -> bool:
        """Whether a variable is set after a gate that saw it, so that what is done may not be what was agreed."""
        gates = [gate for gate in self.sites.gates.get(step.scope, ()) if gate.covers(step)]
        return any(name in gate.step.names for gate in gates)

    def _binding(self, step: Step, key: str | None, why: Why) -> None:
        """Of a dictionary or record that is written out, only the entry that is read is pinned."""
        pins = self.pins
        value = step.node.value if key and isinstance(step.node, (ast.Assign, ast.AnnAssign)) else None
        entries = [(label, entry) for label, holder, entry in step.labels if holder is value]
        if isinstance(value, ast.Name):
            pins.need_ref(step.refs[value], why, deep=False, key=key)
            pins.add(step, f"{pins.head(step, why, follow=False)} < {pins.place(step, why)}", why)
            return
        if isinstance(value, ast.Dict) and len(entries) == len(value.keys) and key in dict(entries):
            maker = ""
        elif isinstance(value, ast.Call) and len(entries) == len(value.keywords) and self._is_record(step, value):
            maker = pins.render(step, value.func, why)
        else:
            pins.whole(step, why)
            return
        pins.add(step, f"{key} of {maker} < {pins.place(step, why)}", why, node=HEAD_ONLY)
        for label, entry in entries:
            if label == key:
                pins.part(step, entry, why, label)

    def _is_record(self, step: Step, call: ast.Call) -> bool:
        return not call.args and any(
            c.is_class and self.program.inputs(c)[0] is c for c in self.program.callees(step, call)
        )

    def _input(self, home: Scope, name: str, key: str | None, why: Why) -> None:
        """Follow a parameter, or a record's field, to those who fill it."""
        program, pins = self.program, self.pins
        if not home.header or not pins.first_time("input", home, name, key):
            return
        scope, names = program.inputs(home)
        if home.is_class:
            pins.words.setdefault(name, why)
            if scope is not home:
                return
        made = home if home.is_class else home.header.scope if home.symbol.name == "__init__" else None
        callees = dict.fromkeys([home.symbol, *([made.symbol, *program.heirs(made.symbol)] if made else [])])
        calls = [call for callee in callees for call in calls_of(program, callee)]
        own_entries = [call for call in calls if not self._is_free_entry(*call)]
        if home.function:
            value = default(home.function.args, name)
            position = "" if calls else home.parameters.index(name)
            text = f"parameter {home.name} {name} {position} {pins.render(home.header, value, why) if value else ''}"
            pins.add(home.header, text, why, ordered=False)
        for step, call in own_entries:
            given = arguments(call, scope, names, name)
            texts = [self._argument(step, argument, key, why) for argument in given]
            pins.add(step, f"{home.name}({name}={texts})", why, ordered=False, node=given[0] if given else call.func)
        if key and not says.is_steering(key) and len(program.references(home.symbol)) > len(calls):
            _pin_state(self.sites, key, why)

    def _is_free_entry(self, step: Step, call: ast.Call) -> bool:
        """Whether a call only describes a free tool. A decorator is pinned with its function, if at all."""
        given = [s for node in parts_of(call) for s in self.program.meanings(step, node)]
        tools = [symbol for symbol in given if any(body.function for body in self.program.bodies(symbol))]
        is_free = bool(tools) and not any(s in self.sites.carriers or s in self.sites.tables for s in given)
        is_route = any(
            callee.symbol in self.sites.carriers for callee in self.program.callees(step, call) if callee.function
        )
        return step.inner is not None or (is_free and not is_route)

    def _argument(self, step: Step, argument: ast.expr, key: str | None, why: Why) -> str:
        if key and isinstance(argument, ast.Name):
            self.pins.need_ref(step.refs[argument], why, deep=False, key=key)
            return self.pins.render(step, argument, why, follow=False)
        return self.pins.render(step, argument, why)


def _pin_state(sites: Sites, key: str, why: Why) -> None:
    """A framework hands a function its state, so whoever writes the key anywhere fills it."""
    pins = sites.pins
    for step in pins.program.labelled(key):
        for label, _, value in step.labels:
            is_schema = isinstance(value, ast.Dict) and "type" in map(string_of, value.keys)
            if label != key or is_schema:
                continue
            reading = Reading(sites, Symbol(step.scope.path, "", key), [step], value)
            if reading.is_plain:
                reading.pin(why)
            else:
                pins.part(step, value, why, key)
    for step in pins.program.quoting(key):
        if key in map(last_name, filter(sets_entry, step.above)):
            pins.whole(step, why)
