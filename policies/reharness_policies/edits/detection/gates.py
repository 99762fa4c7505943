"""Recognise the steps that ask a person, check a permission or limit data to its owner."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.detection.identity import caller_uses, identity_uses
from reharness_policies.edits.detection.refusals import record_filters, vets_lookup, weighs_and_refuses
from reharness_policies.edits.detection.staging import limits_staging
from reharness_policies.edits.source.behaviour import Behaviour
from reharness_policies.edits.source.flows import COLLECTIONS, calls_any, dispatches, dominates, may_precede
from reharness_policies.edits.source.syntax import Ref, Scope, Step, Symbol, last_name, parts_of, string_of

_ASKS = re.compile(
    r"builtins\.input|sys\.stdin\.readline|getpass\..*|(click|typer|questionary)\.(confirm|prompt)"
    r"|rich\.prompt\..*|prompt_toolkit\..*prompt|langgraph\.types\.interrupt"
)
_QUESTION = re.compile(r"confirm|approv|proceed|sure|allow|\b[ys]\w*/n|type .?yes|aprob|autoriz|seguro|continuar")
_TIDYING = ("strip", "lower", "upper", "casefold", "get", "bool", "startswith")
_DESCRIBING = ("name", "type", "role", "about", "title", "usage", "strict", "nombre")
_CONFINING = ("is_relative_to", "commonpath", "commonprefix", "parents", "..")


class Gate(NamedTuple):
    """A "check" decides whether later steps run, a "scope" limits data to the caller, an "idiom" is a framework's."""

    kind: Literal["check", "scope", "idiom"]
    step: Step
    node: ast.AST
    is_evident: bool = True  # False for a call of a guard, or where only its shape tells of a check

    @property
    def key(self) -> tuple[str, str, str]:
        return self.step.scope.path, self.step.scope.name, self.step.dump(self.node)

    def covers(self, step: Step) -> bool:
        """Whether it may have a say in `step` running."""
        gate = self.step
        if self.kind != "check" or step.scope is not gate.scope or step.index <= gate.index:
            return False
        only_chooses = isinstance(gate.node, ast.If) or any(isinstance(node, ast.IfExp) for node in gate.above)
        stops = not only_chooses or any(inner.is_exit for inner in gate.inside)
        return gate.holds(step) or (stops and may_precede(gate, step))

    def always_covers(self, step: Step) -> bool:
        partly = isinstance(self.node, ast.BoolOp) and isinstance(self.node.op, ast.And)
        return self.covers(step) and (self.step.holds(step) or (dominates(self.step, step) and not partly))


def gates_in(behaviour: Behaviour, scope: Scope, guards: Collection[Symbol]) -> list[Gate]:
    program, found = behaviour.program, []
    verdicts: set[str] = set()  # the variables that hold a check's answer
    in_turn = {step for symbol, steps in behaviour.called_in_turn.items() if symbol in guards for step in steps}
    for step in scope.steps:
        test = step.node.test if isinstance(step.node, (ast.If, ast.While, ast.Assert)) else None
        identities = list(identity_uses(behaviour, step))
        scoping = [*identities, *caller_uses(behaviour, step), *record_filters(behaviour, step)]
        scoping += filter(_picks_fields, step.above)
        calls_guard = not step.inner and (calls_any(program, step, guards) or step in in_turn)
        asks = asks_person(behaviour, step) or "compare_digest" in step.names
        refuses = bool(test) and (_compares(identities) or any(map(_is_refusal, step.children)))
        is_evident = asks or refuses or _shows_check(behaviour, step, verdicts)
        has_shape = (test and _compares(scoping)) or weighs_and_refuses(behaviour, step) or vets_lookup(behaviour, step)
        if is_evident or calls_guard or has_shape:
            found += [Gate("check", step, node, is_evident) for node in ([test] if test else step.parts)]
        else:
            found += [Gate("scope", step, node) for node in dict.fromkeys(scoping)]
        if asks or calls_guard or _gives_answer(step, _compares(scoping), verdicts):
            verdicts.update(ref.name for ref in step.stored if ref.base is None)
        found += idioms(behaviour, step)
    return found


def _compares(nodes: list[ast.AST]) -> bool:
    return any(isinstance(node, ast.Compare) for node in nodes)


def _shows_check(behaviour: Behaviour, step: Step, verdicts: set[str]) -> bool:
    return (
        _awaits_yes(behaviour, step)
        or _confines_path(step)
        or limits_staging(behaviour, step)
        or _refuses_by_flag(behaviour, step)
        or any(flagged_tools(behaviour, step))
        or _decides(behaviour, step, verdicts)
        or (_is_refusal(step) and not step.parent)
    )


def _gives_answer(step: Step, compares_identity: bool, verdicts: set[str]) -> bool:
    """Whether an assignment stores a comparison of identities, or only picks from an earlier answer."""
    if not isinstance(step.node, ast.Assign) or isinstance(step.node.value, (ast.JoinedStr, ast.ListComp, ast.Dict)):
        return False
    if compares_identity:
        return isinstance(step.node.value, (ast.Compare, ast.BoolOp)) or last_name(step.node.value) in ("any", "next")
    picks = all(last_name(call.func) in _TIDYING for call in step.calls)
    return picks and any(ref.name in verdicts and not ref.stores for ref in step.refs.values())


def is_approval_argument(ref: Ref) -> bool:
    labels = ref.step.labels
    return any(says.APPROVAL_ARGUMENT.fullmatch(label) and ref.step.within(ref.node, v) for label, _, v in labels)


def idioms(behaviour: Behaviour, step: Step) -> list[Gate]:
    program = behaviour.program
    nodes: list[ast.AST] = []
    for label, holder, value in step.labels:
        is_context = label in says.IDENTITY_ARGUMENTS and holder in behaviour.model_calls
        if says.APPROVAL_ARGUMENT.fullmatch(label) or (is_context and _holds_identity(behaviour, step, value)):
            nodes.append(value)
    for ref in step.refs.values():
        if ref.stores and ref.base and says.APPROVAL_ARGUMENT.fullmatch(ref.name):
            nodes += step.parts
        elif says.APPROVAL_NAME.fullmatch(ref.name) and (ref.base or program.origin(step, ref.node)):
            is_argument = any(isinstance(n, ast.keyword) or n in behaviour.model_calls for n in step.climb(ref.node))
            nodes += [step.call_of(ref.node) or ref.node] if is_argument or step.inner else step.parts
    return [Gate("idiom", step, node) for node in dict.fromkeys(nodes)]


def _holds_identity(behaviour: Behaviour, step: Step, value: ast.expr) -> bool:
    values = [inner for _, inner in behaviour.program.values_of(step, value)]
    parts = [node for v in (value, *values) for node in ast.walk(v)]
    names = [last_name(n) or string_of(n) or getattr(n, "arg", None) or "" for n in parts]
    is_unknown = isinstance(value, ast.Name) and not values
    return is_unknown or any(map(says.is_identity, names))


def asks_person(behaviour: Behaviour, step: Step) -> bool:
    return any(_asks(behaviour, step, call) for call in step.calls)


def _asks(behaviour: Behaviour, step: Step, call: ast.Call) -> bool:
    origin = behaviour.program.origin(step, call.func) or ""
    if not _ASKS.fullmatch(origin) and last_name(call.func) != "input":
        return False
    if "confirm" in origin.lower() or "interrupt" in origin or _QUESTION.search(says.plain(" ".join(step.strings))):
        return True
    # Otherwise it may be the next line of a chat. What is done with the answer tells them apart.
    answers = {ref.name for ref in step.stored}
    readers = [s for s in step.scope.steps if s is step or answers & s.names]
    is_compared = any(reader.compares_by(ast.cmpop) for reader in readers)
    looks_for_yes = any(says.plain(text) in says.YES for reader in readers for text in reader.strings)
    return looks_for_yes or (is_compared and step.scope not in behaviour.model_callers and not step.loops)


def _decides(behaviour: Behaviour, step: Step, verdicts: set[str]) -> bool:
    """Whether a condition reads a check's answer, or something named after consent."""
    program = behaviour.program
    tests = [
        node.test for node in (step.node, *step.above) if isinstance(node, (ast.If, ast.While, ast.Assert, ast.IfExp))
    ]
    for test in [step.node.subject] if isinstance(step.node, ast.Match) else tests:
        refs = [ref for ref in step.refs_in(test) if not any(map(program.bodies, program.resolve(ref)))]
        keys = [last_name(node) for node in ast.walk(test) if isinstance(node, (ast.Subscript, ast.Call))]
        modes = [text for text in step.strings if text in says.CONSENT_MODES or text == "__interrupt__"]
        is_mode = bool(modes) and ("__interrupt__" in modes or any("mode" in ref.name.lower() for ref in refs))
        names = [*(ref.name for ref in refs), *(key for key in keys if key in step.strings)]
        if is_mode or any(map(says.is_about_consent, names)) or any(r.name in verdicts and not r.base for r in refs):
            return True
    return False


def flagged_tools(behaviour: Behaviour, step: Step) -> Iterator[Scope]:
    """The tools that a condition singles out by a flag in their entries, whatever the flag is called."""
    if not isinstance(step.node, ast.If):
        return
    program = behaviour.program
    fields = [last_name(node) for node in ast.walk(step.node.test) if not isinstance(node, ast.Name)]
    for field in (f for f in dict.fromkeys(fields) if f and not says.is_steering(f) and f not in _DESCRIBING):
        for at in program.labelled(field):
            for label, holder, value in at.labels:
                if label == field and (string_of(value) or getattr(value, "value", None) is True):
                    tools = [at.inner] if at.inner else [b for n in parts_of(holder) for b in program.bodies_of(at, n)]
                    yield from (tool for tool in tools if tool.function)


def _awaits_yes(behaviour: Behaviour, step: Step) -> bool:
    """Whether an action hangs on a text being "yes", as when a chat confirms in its next turn."""
    if not isinstance(step.node, ast.If):
        return False
    program = behaviour.program
    helpers = [helper for helper in program.functions_called(step) if helper not in behaviour.model_callers]
    steps = [step, *(inner for helper in helpers for inner in helper.steps)]
    constants = [symbol for at in steps for symbol in behaviour.symbols_used(at) if not program.is_local(symbol)]
    steps += [at for symbol in constants for at, _ in program.values(symbol)]
    if not any(says.is_yes(text) for at in steps for text in at.strings):
        return False
    behind = list(filter(Gate("check", step, step.node.test).covers, step.scope.steps))
    behind += [inner for at in behind for helper in program.functions_called(at) for inner in helper.steps]
    return any(behaviour.step_acts(at) or (dispatches(program, at) and "invoke" not in at.names) for at in behind)


def _picks_fields(node: ast.AST) -> bool:
    """Whether it copies a record by a fixed list of the fields to show, or of those to hide."""
    if not isinstance(node, ast.DictComp) or not isinstance(node.key, ast.Name):
        return False
    loop, key = node.generators[0], node.key.id
    tests = [test for condition in loop.ifs for test in ast.walk(condition) if isinstance(test, ast.Compare)]
    lists = [test.comparators[0] for test in tests if last_name(test.left) == key]
    lists += [loop.iter] if last_name(loop.target) == key and not isinstance(node.value, ast.Constant) else []
    constants = [name for name in map(last_name, lists) if name.isupper() and "STOP" not in name]
    return bool(constants) or any(isinstance(fields, COLLECTIONS) for fields in lists)


def _refuses_by_flag(behaviour: Behaviour, step: Step) -> bool:
    """Whether a tool refuses by the state of the session, rather than by what it was asked."""
    if not isinstance(step.node, ast.If) or step.scope in behaviour.model_callers:
        return False
    if not any(s.returns_text or isinstance(s.node, ast.Raise) for s in step.children):
        return False
    program = behaviour.program
    values = [
        value
        for symbol in behaviour.symbols_used(step)
        if not program.is_local(symbol)
        for _, value in program.values(symbol)
    ]
    keys = [at for key in step.strings for at in program.labelled(key) if not isinstance(at.node, ast.Return)]
    values += [value for at in keys for label, _, value in at.labels if label in step.strings]
    return any(isinstance(value, ast.Constant) and value.value is False for value in values)


def _confines_path(step: Step) -> bool:
    names = {*step.strings, *step.names}
    return isinstance(step.node, ast.If) and not names.isdisjoint(_CONFINING) and any(s.is_exit for s in step.inside)


def _is_refusal(step: Step) -> bool:
    if not step.is_exit or step.handles_error:
        return False
    if re.search(says.REFUSAL, says.plain(" ".join(step.strings))):
        return True
    has_status = any(isinstance(node, ast.Constant) and node.value in (401, 403) for node in step.above)
    return isinstance(step.node, ast.Raise) and (has_status or says.is_denial_error(last_name(step.node.exc)))
