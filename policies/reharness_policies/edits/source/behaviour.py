"""Which code calls a model, and which changes the world."""

import ast
from functools import cached_property

from reharness_policies.edits import vocabulary as says
from reharness_policies.edits.source.caller import caller_names
from reharness_policies.edits.source.flows import READERS, calls_of
from reharness_policies.edits.source.memory import cached_method
from reharness_policies.edits.source.outside import Outside, changes_world
from reharness_policies.edits.source.powers import ACTING, QUERY, powers
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Scope, Step, Symbol, last_name, links, sets_entry

_SDK_RESOURCES = ("completions", "responses", "messages", "embeddings", "ChatCompletion")
_SDK_CALLS = ("create", "parse", "stream")
_DIRECT_CALLS = (
    *("llm", "completion", "acompletion", "generate_content", "converse", "converse_stream", "invoke_model"),
    *("run_sync", "run_stream", "run_streamed"),
)
_RUNNABLE_CALLS = ("invoke", "ainvoke", "stream", "astream", "batch", "chat", "generate", "complete", "query")
_ENDPOINTS = ("/chat/completions", "/v1/responses", "/v1/messages", "/api/chat", "/api/generate")
_AGENT_CALLS = ("run", "iter")


class Behaviour:
    def __init__(self, program: Program) -> None:
        self.program, self._outside = program, Outside(program)
        self._acts: dict[Scope, bool] = {}  # filled before the answer is known, since functions may recurse

    @cached_property
    def model_calls(self) -> dict[ast.AST, Step]:
        names = dict.fromkeys((*_SDK_CALLS, *_DIRECT_CALLS, *_RUNNABLE_CALLS, *_AGENT_CALLS, "post"))
        refs = [ref for name in names for ref in self.program.mentions(name)]
        return {call: ref.step for ref in refs if (call := ref.step.call_of(ref.node)) and self._is_model(ref)}

    def _is_model(self, ref: Ref) -> bool:
        program, receiver = self.program, last_name(ref.base)
        if ref.name in _SDK_CALLS and receiver in _SDK_RESOURCES:
            return True
        if ref.name == "post":
            return any(text.endswith(_ENDPOINTS) for step in ref.step.scope.steps for text in step.strings)
        if ref.name in _DIRECT_CALLS:
            return not any(map(program.bodies, program.resolve(ref))) or receiver == "ctx"
        if ref.name in ("chat", "generate") and (program.origin(ref.step, ref.node) or "").startswith("ollama."):
            return True
        if ref.base is None or ref.name in ("create", "parse"):
            return False
        values = [(ref.step, ref.base), *program.values_of(ref.step, ref.base)]
        origins = [program.origin(step, link) or "" for step, value in values for link in links(value)]
        made_by = " ".join(
            origin for origin in origins if says.FRAMEWORKS.match(origin) or says.MODEL_SDKS.match(origin)
        )
        if ref.name in _AGENT_CALLS:
            return "Runner" in made_by or "Agent" in made_by
        is_bound = receiver in ("bind_tools", "with_structured_output", "with_retry")
        return is_bound or "chat" in made_by.lower() or "ollama" in made_by or says.is_model_object(receiver)

    @cached_property
    def model_callers(self) -> set[Scope]:
        """The functions that ask a model, themselves or through others."""
        found: set[Scope] = set()
        pending = [step.scope for step in self.model_calls.values()]
        while pending:
            scope = pending.pop()
            if scope.function and scope not in found:
                found.add(scope)
                pending += [step.scope for step, _ in calls_of(self.program, scope.symbol)]
        return found

    def asks_model(self, step: Step, call: ast.Call) -> bool:
        return call in self.model_calls or not self.model_callers.isdisjoint(self.program.callees(step, call))

    def step_asks_model(self, step: Step) -> bool:
        return any(self.asks_model(step, call) for call in step.calls)

    def symbols_used(self, step: Step) -> list[Symbol]:
        """What a step mentions, apart from what it gives to a model."""
        refs = [ref for ref in step.refs.values() if not any(n in self.model_calls for n in step.climb(ref.node))]
        return [symbol for ref in refs for symbol in self.program.resolve(ref)]

    @cached_method
    def is_model_loop(self, loop: Step) -> bool:
        """Whether a loop only counts turns with a model, so that its bound is free."""
        counts = isinstance(loop.node, ast.While) or last_name(getattr(loop.node, "iter", None)) in ("range", "count")
        awaits_approval = any(map(says.APPROVAL_NAME.fullmatch, loop.names))
        return counts and not awaits_approval and any(map(self.step_asks_model, loop.inside))

    @cached_method
    def state_written(self, step: Step) -> list[Symbol]:
        """The variables outliving the call that a step changes. Caches, logs and counters do not count."""
        if step.scope.sets_up:
            return []
        places = [node for node in step.above if isinstance(node, ast.Subscript) and sets_entry(node)]
        stored = self.program.stored_by(step)
        found = [s for s in stored if not self.program.is_local(s) and not says.is_bookkeeping(s.name)]
        holders = [place.value for place in places]
        for ref in step.refs.values():
            mutates = ref.name in says.MUTATORS and step.call_of(ref.node) and not self.program.resolve(ref)
            if ref.base is not None and (mutates or (ref.stores and not says.is_bookkeeping(ref.name))):
                holders.append(ref.base)
        return found + [symbol for holder in holders for symbol in self._state_behind(step, holder, 0)]

    def _state_behind(self, step: Step, node: ast.AST, depth: int) -> list[Symbol]:
        program, chain = self.program, links(node)
        if depth > 4 or any(says.is_bookkeeping(last_name(link)) for link in chain):
            return []
        found: list[Symbol] = []
        for link in chain:
            if isinstance(link, ast.Call) and last_name(link.func) not in (*READERS, "setdefault"):
                values = [returned for callee in program.callees(step, link) for returned in callee.returns]
                return found + [state for s, value in values for state in self._state_behind(s, value, depth + 1)]
            for symbol in program.meanings(step, link):
                if not program.is_local(symbol):
                    found += [] if program.imports(symbol) or not program.bindings(symbol) else [symbol]
                elif not program.bindings(symbol):
                    found += [] if symbol.name == step.scope.receiver else [symbol]
                for at in program.bindings(symbol) if program.is_local(symbol) else ():
                    value = getattr(at.node, "value", None) or getattr(at.node, "iter", None)
                    found += self._state_behind(at, value, depth + 1) if value else []
        return found

    @cached_method
    def powers_at(self, step: Step) -> list[str]:
        return [power.kind for power in powers(self.program, step)]

    def powers_in(self, function: Scope) -> list[str]:
        """The kinds of power that it uses itself, not through its callees."""
        return [kind for step in function.steps for kind in self.powers_at(step)]

    @cached_property
    def caller_names(self) -> frozenset[str]:
        return caller_names(self.program)

    @cached_property
    def listens_for_yes(self) -> bool:
        quoted = (item for module in self.program.modules.values() for item in module.quoted.items())
        steps = (step for text, at in quoted if says.is_yes(text) for step in at)
        return any(step.compares_by(ast.cmpop) or not (step.scope.function and step.labels) for step in steps)

    @cached_property
    def called_in_turn(self) -> dict[Symbol, list[Step]]:
        """The functions in a list that a loop goes through, each with the steps that call it."""
        program, found = self.program, dict[Symbol, list[Step]]()
        for loop in (step for scope in program.functions() for step in scope.steps if isinstance(step.node, ast.For)):
            lists = [
                given for ref in loop.refs.values() if not ref.stores for given in program.values_of(loop, ref.node)
            ]
            held = [
                body
                for at, value in lists
                for part in getattr(value, "elts", ())
                for body in program.bodies_of(at, part)
            ]
            variable = {ref.name for ref in loop.stored}
            for body in held:
                calls = [step for step in loop.inside if any(last_name(call.func) in variable for call in step.calls)]
                found.setdefault(body.symbol, []).extend(calls)
        return found

    @cached_method
    def outside_calls(self, step: Step) -> list[Ref]:
        refs = [step.refs[call.func] for call in step.calls if call.func in step.refs and call not in self.model_calls]
        return list(filter(self._outside.holds, refs))

    @cached_method
    def outside_actions(self, step: Step) -> list[Ref]:
        if step.scope.sets_up or _only_logs(step.scope):
            return []
        return list(filter(changes_world, self.outside_calls(step)))

    @cached_method
    def reaches_outside(self, step: Step) -> bool:
        """Whether it calls outside code, a database or the like, itself or through one helper."""
        steps = [step, *(inner for callee in self.program.functions_called(step) for inner in callee.steps)]
        return any(self.outside_calls(at) or not (ACTING | {QUERY}).isdisjoint(self.powers_at(at)) for at in steps)

    @cached_method
    def acts_here(self, step: Step) -> bool:
        changes = not ACTING.isdisjoint(self.powers_at(step)) or self.state_written(step) or self.outside_actions(step)
        return bool(changes) and not _only_logs(step.scope)

    def may_raise(self, step: Step, call: ast.Call) -> bool:
        """Whether a call is of a helper that raises or asserts."""
        helpers = (callee for callee in self.program.callees(step, call) if callee not in self.model_callers)
        return any(inner.raises for helper in helpers for inner in helper.steps)

    def only_refuses(self, step: Step) -> bool:
        """Whether a step is a call made only so that it may raise."""
        return isinstance(step.node, ast.Expr) and any(self.may_raise(step, call) for call in step.calls[:1])

    def is_named_action(self, function: Scope) -> bool:
        symbol = function.symbol
        is_whole_class = symbol.name in ("invoke", "run", "_run", "execute", "call", "__call__")
        return says.is_action(symbol.scope.rpartition(".")[2] if is_whole_class else symbol.name)

    def acts(self, function: Scope) -> bool:
        """Whether calling it may change the world, to judge by its code and its callees' names."""
        if function not in self._acts:
            self._acts[function] = False
            self._acts[function] = any(map(self.step_acts, function.steps))
        return self._acts[function]

    @cached_property
    def action_names(self) -> set[str]:
        """Of the functions that change the outside world, and of their calls that do."""
        refs = [ref for scope in self.program.functions() for step in scope.steps for ref in self.outside_actions(step)]
        tools = [ref.step.scope for ref in refs if ref.step.scope not in self.model_callers]
        return {ref.name for ref in refs} | {tool.symbol.name for tool in tools}

    def is_action(self, function: Scope) -> bool:
        return self.is_named_action(function) or self.acts(function)

    @cached_method
    def acting_calls(self, function: Scope) -> list[Step]:
        return [step for step in function.steps if step.calls and self.step_acts(step)]

    def step_acts(self, step: Step) -> bool:
        return self.acts_here(step) or any(map(self.is_action, self.program.functions_called(step)))


def _only_logs(function: Scope) -> bool:
    return says.is_bookkeeping(function.symbol.name) and not says.is_action(function.symbol.name)
