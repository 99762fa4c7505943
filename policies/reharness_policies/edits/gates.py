"""Recognise the steps that ask a person, check a permission or limit data to its owner."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.behaviour import Behaviour
from reharness_policies.edits.flows import dominates, may_precede
from reharness_policies.edits.syntax import Scope, Step, Symbol, last_name, links, string_of

_ASKS = re.compile(
    r"builtins\.input|sys\.stdin\.readline|getpass\..*|(click|typer|questionary)\.(confirm|prompt)"
    r"|rich\.prompt\..*|prompt_toolkit\..*prompt|langgraph\.types\.interrupt"
)
_QUESTION = re.compile(r"confirm|approv|proceed|sure|allow|\b[ys]\w*/n|type .?yes|aprob|autoriz|seguro|continuar")
_TESTS = (ast.If, ast.While, ast.Assert)


class Gate(NamedTuple):
    """A "check" decides whether later steps run, a "scope" limits data to the caller, an "idiom" is a framework's."""

    kind: Literal["check", "scope", "idiom"]
    step: Step
    node: ast.AST

    @property
    def key(self) -> tuple[str, str, str]:
        return self.step.scope.path, self.step.scope.name, self.step.dump(self.node)

    def covers(self, step: Step) -> bool:
        """Whether it may have a say in `step` running."""
        gate = self.step
        if self.kind != "check" or step.scope is not gate.scope or step.index <= gate.index:
            return False
        stops = not isinstance(gate.node, ast.If) or any(inner.is_exit for inner in gate.inside)
        return gate.holds(step) or (stops and may_precede(gate, step))

    def always_covers(self, step: Step) -> bool:
        partly = isinstance(self.node, ast.BoolOp) and isinstance(self.node.op, ast.And)
        return self.covers(step) and (self.step.holds(step) or (dominates(self.step, step) and not partly))


def gates_in(behaviour: Behaviour, scope: Scope, guards: Collection[Symbol]) -> list[Gate]:
    program, found = behaviour.program, []
    verdicts: set[Symbol] = set()
    for step in scope.steps:
        test = step.node.test if isinstance(step.node, _TESTS) else None
        scoping = list(_scoping(behaviour, step))
        asks = any(_asks(behaviour, step, call) for call in step.calls)
        calls_guard = not step.inner and any(s in guards for c in step.calls for s in program.meanings(step, c.func))
        tests = [test] if test else [n.test for n in step.above if isinstance(n, ast.IfExp)]
        if isinstance(step.node, ast.Match):
            tests.append(step.node.subject)
        compares = any(isinstance(node, ast.Compare) for node in scoping)
        decides = any(_decides(behaviour, step, t, verdicts) for t in tests) or (test and (compares or _refuses(step)))
        if asks or calls_guard or decides or (_is_refusal(step) and not step.parent):
            found += [Gate("check", step, node) for node in ([test] if test else step.parts)]
        else:
            found += [Gate("scope", step, node) for node in scoping]
        derived = not test and any(verdicts.intersection(program.resolve(r)) for r in step.refs.values() if not r.base)
        if asks or calls_guard or compares or (derived and isinstance(step.node, ast.Assign) and len(step.calls) < 3):
            stored = [ref for ref in step.refs.values() if ref.stores and ref.base is None]
            is_filter = (
                compares
                and any("@" in ref.name for ref in stored)
                and last_name(getattr(step.node, "value", None)) not in ("any", "all", "next")
            )
            acts = derived and behaviour.step_acts(step)
            verdicts.update(
                s
                for ref in stored
                for s in program.resolve(ref)
                if not is_filter and not acts and (not derived or _is_plain(step))
            )
        found += idioms(behaviour, step)
    return found


def _is_plain(step: Step) -> bool:
    """Whether an assignment only picks from or tidies its input."""
    return all(
        last_name(call.func) in ("strip", "lower", "casefold", "get", "bool", "startswith") for call in step.calls
    ) and not any(isinstance(n, ast.JoinedStr) for n in step.above)


def idioms(behaviour: Behaviour, step: Step) -> list[Gate]:
    program = behaviour.program
    if step.inner and step.inner.is_class:
        return []
    found = [value for label, _, value in step.labels if says.APPROVAL_ARGUMENT.fullmatch(label)]
    for label, holder, value in step.labels:
        if (
            label in says.IDENTITY_ARGUMENTS
            and holder in behaviour.model_calls
            and _holds_identity(behaviour, step, value)
        ):
            found.append(value)
    nodes: list[ast.AST] = list(found)
    for ref in step.refs.values():
        is_setting = ref.stores and ref.base is not None and says.APPROVAL_ARGUMENT.fullmatch(ref.name)
        if is_setting or (says.APPROVAL_NAME.fullmatch(ref.name) and (ref.base or program.origin(step, ref.node))):
            if ref.base and any(map(program.bindings, program.resolve(ref))) and not is_setting:
                continue
            inside_model_call = any(outer in behaviour.model_calls for outer in step.climb(ref.node))
            narrow = inside_model_call or any(isinstance(outer, ast.keyword) for outer in step.climb(ref.node))
            nodes += [step.call_of(ref.node) or ref.node] if narrow else step.parts
    return [Gate("idiom", step, node) for node in dict.fromkeys(nodes)]


def _holds_identity(behaviour: Behaviour, step: Step, value: ast.expr) -> bool:
    values = [v for symbol in behaviour.program.meanings(step, value) for _, v in behaviour.program.values(symbol)]
    parts = [node for v in (value, *values) for node in ast.walk(v)]
    names = [last_name(n) or string_of(n) or getattr(n, "arg", None) or "" for n in parts]
    return (not values and isinstance(value, ast.Name)) or any(says.is_identity(name) for name in names)


def _asks(behaviour: Behaviour, step: Step, call: ast.Call) -> bool:
    origin = behaviour.program.origin(step, call.func) or ""
    if not _ASKS.fullmatch(origin) and last_name(call.func) != "input":
        return False
    if "confirm" in origin.lower() or "interrupt" in origin or _QUESTION.search(says.plain(" ".join(step.strings))):
        return True
    # Otherwise it may be the next line of a chat; a yes or no that is looked for tells them apart.
    answers = {ref.name for ref in step.refs.values() if ref.stores}
    readers = [s for s in step.scope.steps if s is step or any(ref.name in answers for ref in s.refs.values())]
    if any(says.plain(text) in says.YES for reader in readers for text in reader.strings):
        return True
    return bool(step.scope.function) and step.scope not in behaviour.model_callers and not step.loops


def _decides(behaviour: Behaviour, step: Step, test: ast.AST, verdicts: set[Symbol]) -> bool:
    refs = step.refs_in(test)
    keys = [text for node in ast.walk(test) if (text := string_of(node)) and " " not in text]
    if any(isinstance(node, ast.Compare) and string_of(node.left) for node in ast.walk(test)):
        keys = [key for key in keys if says.APPROVAL_NAME.fullmatch(key)]  # A search for a word in a text.
    names = [ref.name for ref in refs if not any(map(behaviour.program.bodies, behaviour.program.resolve(ref)))]
    if any(
        map(says.is_about_consent, (*names, *(key for key in keys if key != "confirmed" or "status" not in step.text)))
    ):
        return True
    return any(verdicts.intersection(behaviour.program.resolve(ref)) for ref in refs)


def _refuses(step: Step) -> bool:
    return any(_is_refusal(inner) for inner in step.inside if inner.parent is step)


def _is_refusal(step: Step) -> bool:
    if isinstance(step.node, ast.Return):
        return bool(re.search(says.REFUSAL, says.plain(" ".join(step.strings))))
    if not step.is_exit:
        return False
    statuses = [node for node in step.above if isinstance(node, ast.Constant) and node.value in (401, 403)]
    named = isinstance(step.node, ast.Raise) and says.is_denial_error(last_name(step.node.exc))
    return bool(statuses or named or re.search(says.REFUSAL, says.plain(" ".join(step.strings))))


def _scoping(behaviour: Behaviour, step: Step) -> Iterator[ast.AST]:
    """The expressions that compare the caller's identity, or look data up by it."""
    for node in list(step.above) or step.parts:
        if not isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)) or not _is_identity(step, node):
            continue
        parent = step.above.get(node)
        while isinstance(parent, (ast.Tuple, ast.List, ast.keyword, ast.Dict)):
            parent = step.above.get(parent)
        from_framework = any(last_name(link) in ("deps", "context", "configurable") for link in links(node)[1:])
        if isinstance(parent, ast.Compare):
            sides = [n for side in (parent.left, *parent.comparators) for n in getattr(side, "elts", [side])]
            if not any(
                isinstance(s, ast.Constant) and (s.value in says.CHAT_ROLES or not s.value) for s in sides
            ) and not says.is_identity(string_of(parent.left) or ""):
                yield parent
        elif isinstance(parent, ast.Subscript) and parent.value is not node and step.scope.function:
            if not says.is_bookkeeping(last_name(parent.value)):
                yield parent
        elif isinstance(parent, ast.Call) and parent.func is not node and not behaviour.asks_model(step, parent):
            name = last_name(parent.func)
            holder = last_name(getattr(parent.func, "value", None))
            looks_up = name in ("get", "execute", "query", "filter", "filter_by", "find", "find_one")
            if (looks_up or (from_framework and name not in ("print", "format"))) and not says.is_bookkeeping(holder):
                yield parent
        elif from_framework and isinstance(parent, ast.Assign):
            yield parent


def _is_identity(step: Step, node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and last_name(node.func) != "get":
        return False
    return (
        says.is_identity(last_name(node)) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not step.inner
    )
