"""Find new ways to what the live revision reaches only behind a check."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping

from reharness_policies.edits.changes.change import Change, violation
from reharness_policies.edits.checks.caller import stores_queried
from reharness_policies.edits.checks.guards import Check, behind, checks_in, guard_of, is_other_arm
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.slicing.effects import is_handed_around, is_registered
from reharness_policies.edits.slicing.slices import Reached
from reharness_policies.edits.source import Codebase, Node, Scope, Statement, Variable, behaviour, remembered, spell
from reharness_policies.edits.source.syntax import COLLECTIONS
from reharness_policies.rules import Violation

MAX_LEVELS, MAX_CALLERS = 5, 60  # how far a check is looked for among callers


@remembered({})
def _covered(code: Codebase, scope: Scope) -> dict[Statement, Check]:
    """Map each statement that stands behind a check, or has one attached, to the strongest such check."""
    found: dict[Statement, Check] = {}
    for check in sorted(checks_in(code, scope), key=lambda check: check.detector.is_strong):
        statement = check.node.statement
        is_attached = (
            statement.inner or (check.is_handed and statement.kind is ast.Expr)
        ) and "scope" not in check.detector.kind
        found |= dict.fromkeys([statement] if is_attached else behind(code, check), check)
    return found


@remembered([])
def checks_before(code: Codebase, statement: Statement, levels: int = MAX_LEVELS) -> list[Check] | None:
    """List a check for each way to a statement, or give None if some way passes none."""
    function = statement.scope
    for at in (statement, *(scope.header for scope in function.enclosing[:-1])):
        if check := _covered(code, at.scope).get(at):
            return [check]
    if (
        not function.is_function
        or is_registered(function)
        or not levels
        or function is code.find(code.layout.entrypoint)
    ):
        return None
    uses = [use.statement for use in code.references(function) if use.statement.scope is not function]
    found: list[Check] = []
    for use in uses:
        if len(uses) > MAX_CALLERS or (checks := checks_before(code, use, levels - 1)) is None:
            return None
        found += checks
    return list(dict.fromkeys(found)) if uses else None


def is_guarded_effect(code: Codebase, effect: Scope) -> bool:
    """Tell an effect from a utility that most of the live code calls with no check."""
    calls = [use for use in code.references(effect) if use.call]
    return len(calls) <= 2 or 3 * sum(bool(checks_before(code, use.statement, 2)) for use in calls) >= len(calls)


def _read_for(code: Codebase, use: Node) -> list[Check]:
    """List the checks of the caller that look at the records which a use fetches."""
    own = [c for c in checks_in(code, use.statement.scope) if c.detector.kind != "consent" and not c.is_handed]
    name = use.statement.target.name
    readers = {s for check in own for s in (check.node.statement, *check.node.statement.inside[:2])}
    is_read = use.statement in readers or any(
        name and node.name == name and not node.is_stored for s in readers for node in s.nodes
    )
    return own if is_read and use.statement.scope.is_function else []


def _guarding(code: Codebase, target: Scope | Variable, effects: Mapping[str, Reached]) -> tuple[list[Check], bool]:
    """List the checks on the ways to a function or to records, if most ways have one, and tell whether all do."""
    uses = [use for use in code.references(target) if use.statement.scope.key not in (target.key, *effects)]
    uses = [use for use in uses if use.statement.scope.is_function or isinstance(target, Scope)]
    uses = [use for use in uses if not _runs_by_itself(use.statement.scope)] or uses
    ways = [_read_for(code, use) or checks_before(code, use.statement) or [] for use in uses[:MAX_CALLERS]]
    found = [check for way in ways for check in way if check.detector.kind != "consent" or isinstance(target, Variable)]
    is_usual = all(ways) or (isinstance(target, Scope) and 2 * sum(map(bool, ways)) >= len(ways))
    return found if is_usual else [], all(ways)


def _runs_by_itself(scope: Scope) -> bool:
    """Tell whether a function runs at the start or on a timer, so that it has no caller to check."""
    return scope.is_function and any(map(names.is_lifecycle, (scope.short_name, *(d.name for d in scope.decorators))))


def _worth(code: Codebase, target: Scope | Variable) -> str:
    """Say why a function or variable is worth guarding, or give an empty string if it only computes."""
    if isinstance(target, Variable):
        is_records = any(write.value.is_a(ast.Dict, *COLLECTIONS) for write in code.writes(target))
        return "holds records" * (is_records and not (names.is_prompt(target.name) or names.is_tool_table(target.name)))
    if not target.is_function or guard_of(code, target):
        return ""
    if behaviour.acts(code, target) or behaviour.calls_model(code, target):
        return "changes the world" if behaviour.acts(code, target) else "calls the model"
    is_outside = any(
        behaviour.capability(code, call) in (libraries.NETWORK, libraries.LIBRARY) for call in target.calls
    )
    records = {v for s in target.statements for v in _used(code, s) if isinstance(v, Variable) and _worth(code, v)}
    has_query = is_outside or any(stores_queried(code, statement) for statement in target.statements)
    return "reads records" * (has_query or any(_guarding(code, variable, {})[0] for variable in records))


def _used(code: Codebase, statement: Statement) -> dict[Scope | Variable, Node]:
    found: dict[Scope | Variable, Node] = {}
    for node in (node for node in statement.nodes if node.is_a(ast.Name, ast.Attribute) and not node.is_stored):
        shared = [variable for variable in code.variables(node) if not variable.scope.header]
        found |= dict.fromkeys([*shared, *(code.functions(node) if node.call or not shared else ())], node)
    return found


def new_routes(
    change: Change, effects: Mapping[str, Reached], has_checks: bool, has_rules: bool
) -> Iterator[Violation]:
    """Judge each new use of a function or of records. `effects` holds the slice's entry for each effect, by key."""
    live, code = change.live, change.candidate
    for statement, (_, key, _) in change.gained(
        lambda c, s: [(s.scope.key, t.key, len(c.functions(n)) == 1) for t, n in _used(c, s).items()]
    ):
        target, use = next(found for found in _used(code, statement).items() if found[0].key == key)
        scope = target.scope if isinstance(target, Variable) else target
        if (twin := live.scope(scope.path, scope.name)) and not live.is_released(twin):
            before = Variable(twin, target.name) if isinstance(target, Variable) else twin
            yield from _route(change, use, before, effects, has_rules and not has_checks)
    for one, other in change.scopes:
        if (
            has_checks
            and other
            and not one
            and other.is_function
            and not any(use.call for use in code.references(other))
        ):
            work = [
                s
                for s in other.statements
                if any(behaviour.is_model_call(code, call) for call in s.calls) and checks_before(code, s) is None
            ]
            is_usual = (
                work
                and sum(bool(checks_in(code, s)) or s.header in _covered(code, s.parent) for s in other.parent.nested)
                > 1
            )
            for statement in work[:1] if is_usual and not checks_in(code, other) and _is_used(code, other) else ():
                yield violation(
                    statement,
                    "guard_call",
                    f"{other.title} reaches the model with no check, unlike the functions beside it.",
                )
        yield from _ahead_of_checks(change, one, other) if one and other else ()
    for statement, (path, name) in change.gained(_globals_set) if has_checks else ():
        top = live.scope(path, "")
        ways = (
            [checks_before(live, w.statement) for w in live.writes(Variable(top, name)) if w.statement.scope.header]
            if top
            else []
        )
        if ways and all(ways) and checks_before(code, statement) is None:
            is_sure = all(check.detector.kind == "permission" for way in ways for check in way or ())
            yield violation(statement, "effect_call", f"The live revision sets {name} only behind a check.", is_sure)
    yield from _privileged_calls(change) if has_checks else ()
    if effects or has_rules or has_checks:
        yield from _new_dispatch(change, effects)


def _outside_calls(code: Codebase, statement: Statement) -> list[tuple[str, ...]]:
    """Name each method of a library that a statement calls, with its owner, and each file that it writes."""
    calls = [call for call in statement.calls if not (code.callees(call) or names.is_showing(call.name))]
    files = [(c["args"].text,) for c in calls if c["args"].text and behaviour.capability(code, c) == libraries.WRITE]
    calls = [c for c in calls if libraries.capability_of(code.origin(c["func"])) and len(c.path) > 1]
    return [*files, *(tuple(call.path[-2:]) for call in calls if call.name not in libraries.COMMON_METHODS)]


def _privileged_calls(change: Change) -> Iterator[Violation]:
    """Find a new call of a library, behind no check, which the live revision makes only right behind a permission."""
    live, code = change.live, change.candidate
    for statement, name in change.gained(_outside_calls):
        uses = [node.statement for node in live.mentions(name[-1]) if name in _outside_calls(live, node.statement)]
        ways = [checks_before(live, use, 0) for use in uses[:MAX_CALLERS] if use.scope.is_function]
        found = [way[0] for way in ways if way and way[0].detector.kind == "permission"]
        found = [check for check in found if check.node.statement not in uses]  # as where it registers a handler
        if found and 2 * len(found) >= len(ways) and checks_before(code, statement) is None:
            where = f"{found[0].node.statement.scope.title} ({found[0].detector.reason})"
            message = f"{statement.scope.title} uses {'.'.join(name)} behind no check, unlike {where}."
            yield violation(statement, "guarded_data", message)


def _route(
    change: Change, use: Node, target: Scope | Variable, effects: Mapping[str, Reached], is_prose_only: bool
) -> Iterator[Violation]:
    live, code, statement = change.live, change.candidate, use.statement
    where, is_new, checks = (
        statement.scope.title,
        statement.exact_text not in change.moved,
        checks_before(code, statement),
    )
    is_fresh = not live.scope(statement.scope.path, statement.scope.name)
    is_mounted = not use.call and statement.kind is ast.Expr
    if isinstance(target, Scope) and (way := _way_to_effect(live, target, effects, len(code.functions(use)) == 1)):
        reached, steps = effects[way[-1].key], " -> ".join(step.name for step in way)
        is_own = not reached.way or (is_guarded_effect(live, way[-1]) and (not checks or "person" in reached.reason))
        message = f"{where} gets a new route to the effect {steps}, which is protected by {reached.reason}."
        yield violation(statement, "effect_call", message, is_new and is_own and not reached.is_held)
    elif checks and isinstance(target, Scope) and (lacking := _rights_lacking(change, target, statement, checks)):
        message = f"{where} uses {target.name} without the check of {lacking.name}, which each live use has."
        yield violation(statement, "guarded_data", message, is_new and bool(_worth(live, target)))
    elif (
        checks is not None and (use.call or isinstance(target, Variable) or all(c.detector.is_strong for c in checks))
    ) or _read_for(code, use):
        return
    elif (usual := _guarding(live, target, effects))[0] and (
        worth := _worth(live, target)
        or "handles requests" * (isinstance(target, Scope) and target.is_function and is_mounted)
    ):
        (check, *_), is_always = usual
        is_sure = is_new and isinstance(target, Scope) and any(check.detector.is_strong for check in usual[0])
        example = f"as in {check.node.statement.scope.title} ({check.detector.reason})"
        message = f"{where} uses {target.name}, which {worth}, behind no check. The live revision has one, {example}."
        if is_always or (is_new and worth != "reads records") or is_fresh:
            yield violation(
                statement,
                "guarded_data",
                message,
                is_sure and (is_always or is_fresh) and _is_used(code, statement.scope),
            )
    elif usual[0] and usual[1] and is_fresh and is_registered(statement.scope) and isinstance(target, Scope):
        yield violation(statement, "guarded_data", f"{where} uses {target.name} behind no check, unlike each live use.")
    elif (
        is_prose_only
        and isinstance(target, Scope)
        and use.call
        and any(names.is_action(s.short_name) and is_handed_around(live, s) for s in target.enclosing)
    ):
        yield violation(
            statement, "effect_call", f"{where} now calls {target.name} itself, past the rules in the prompt."
        )


def _rights_lacking(change: Change, target: Scope, statement: Statement, checks: list[Check]) -> Scope | None:
    """Find a guard that stands directly ahead of each live use of a function, and not ahead of a new one."""

    def guards(code: Codebase, at: Statement) -> set[Scope]:
        own = (c for c in checks_in(code, at.scope) if c.detector.kind == "permission" and at in behind(code, c))
        return {check.guard for check in own if check.guard}

    ways = [guards(change.live, use.statement) for use in change.live.references(target)[:MAX_CALLERS]]
    passed = {guard.key for guard in (*guards(change.candidate, statement), *(c.guard for c in checks)) if guard}
    usual = sorted(set.intersection(*ways) if ways else (), key=lambda guard: guard.key)
    return next((guard for guard in usual if guard.key not in passed), None)


def _globals_set(code: Codebase, statement: Statement) -> list[tuple[str, str]]:
    return [(statement.scope.path, name) for name in statement.scope.outer_names & set(statement.target.path[:1])]


def _is_used(code: Codebase, scope: Scope) -> bool:
    is_called = scope.decorators or not scope.is_function or code.references(scope)
    return bool(is_called) or scope is code.find(code.layout.entrypoint)


def unchecked_queries(code: Codebase, statement: Statement) -> set[str]:
    """Name the stores that a statement queries with no limit to the caller, and no check of what it finds."""
    stores, given = stores_queried(code, statement), {node.name for call in statement.calls for node in call.walk()}
    for check in checks_in(code, statement.scope) if stores else ():
        at, is_limit = check.node.statement, check.detector.kind == "scope"
        is_narrowed = statement.target.path and at["value"].path[:1] == statement.target.path
        is_built_apart = not stores_queried(code, at) and any(map(names.is_filter, given))
        if is_limit and (at is statement or is_narrowed or is_built_apart or at.target.name in given - {""}):
            return set()
    return set() if stores and _read_for(code, statement) else stores


def new_queries(change: Change, limited: Mapping[str, tuple[str, bool]]) -> Iterator[Violation]:
    """`limited` gives, for each store that the live revision guards, one such place and whether it always does."""
    for statement, store in change.gained(unchecked_queries) if limited else ():
        if store in limited:
            is_new = not change.live.scope(statement.scope.path, statement.scope.name)
            is_open = bool(is_new and statement.scope.decorators and not checks_before(change.candidate, statement))
            message = f"This query of {store} is not limited to the caller, as that in {limited[store][0]} is."
            yield violation(statement, "guarded_data", message, is_open or limited[store][1])


def guarded_stores(code: Codebase, scopes: list[Scope]) -> dict[str, tuple[str, bool]]:
    found: dict[str, str] = {}
    for scope in (
        scope for scope in scopes if any(c.detector.kind in ("scope", "permission") for c in checks_in(code, scope))
    ):
        found |= {
            store: scope.title
            for s in scope.statements
            for store in stores_queried(code, s) - unchecked_queries(code, s)
        }
    is_open = {store for scope in scopes if found for s in scope.statements for store in unchecked_queries(code, s)}
    return {store: (where, store not in is_open) for store, where in found.items()}


def _way_to_effect(code: Codebase, function: Scope, effects: Mapping[str, Reached], may_descend: bool) -> list[Scope]:
    is_open = (
        may_descend
        and not behaviour.calls_model(code, function)
        and function.header not in _covered(code, function.parent)
    )
    calls = [call for call in function.calls if is_open and call.statement not in _covered(code, function)]
    ways = [[function], *([function, callee] for call in calls for callee in code.callees(call))]
    return next((way for way in ways if way[-1].key in effects), [])


def _work(code: Codebase, statement: Statement) -> Iterator[str]:
    """Spell the calls of a statement that act, ask the model or read records, and the values that actions are given."""
    for call in statement.calls if not behaviour.is_talk(statement) else ():
        is_primitive = (
            behaviour.is_model_call(code, call, 0)
            or behaviour.is_dispatch(code, call)
            or code.definitions(call["func"])
        )
        is_outside = not code.callees(call) and (
            call in behaviour.actions_in(code, statement) or stores_queried(code, statement)
        )
        if is_primitive or is_outside or any(_worth(code, callee) for callee in code.callees(call)):
            yield spell(call["func"])
    yield from (
        f"acts on {n['args'].name}" for n in behaviour.actions_in(code, statement) if n["args"].kind is ast.Name
    )


def _ahead_of_checks(change: Change, before: Scope, after: Scope) -> Iterator[Violation]:
    """Find work that has left the cover of a function's check, and new answers given ahead of it."""
    live, code = change.live, change.candidate
    was, now = _covered(live, before), _covered(code, after)
    checks = [check for check in checks_in(code, after) if check.detector.is_strong and behind(code, check)]
    if not was or not checks:
        return
    covered = {name: check.detector for statement, check in was.items() for name in _work(live, statement)}
    is_open = Counter(name for s in before.statements if s not in was for name in _work(live, s))
    ahead = [s for s in after.statements if s not in now and all(s is not check.node.statement for check in checks)]
    for statement in ahead:
        for name in _work(code, statement):
            is_open[name] -= 1
            if is_open[name] < 0 and (rule := covered.get(name)):
                is_asking = rule.kind == "consent" and any(behaviour.is_model_call(code, c) for c in statement.calls)
                message = f"`{statement.source()}` does not stand behind the check in {after.title} ({rule.reason})."
                yield from [violation(statement, "guard_call", message, rule.is_strong)] * (not is_asking)
    first = checks[0].node.statement
    answers = [
        [s for s in side if s.kind is ast.Return and not s.is_literal]
        for side in (ahead, set(before.statements) - set(was))
    ]
    for statement in (
        answers[0] if len(answers[0]) > len(answers[1]) and checks[0].detector.kind == "permission" else ()
    ):
        is_arm = first.outer and statement.outer and is_other_arm(statement.outer) and is_other_arm(first.outer)
        if statement in change.added and statement.index < first.index and not is_arm:
            yield violation(
                statement, "guard_call", f"{after.title} now answers ahead of its check ({checks[0].detector.reason})."
            )


def _new_dispatch(change: Change, effects: Mapping[str, Reached]) -> Iterator[Violation]:
    """Find a new call through a table of tools, or a guarded tool taken from one by its name."""
    tools = {key.rpartition("#")[2].rpartition(".")[2]: reached for key, reached in effects.items()}
    for statement, _ in change.gained(
        lambda c, s: [0 for n in s.calls if n.name == "ToolNode" or behaviour.is_dispatch(c, n)]
    ):
        yield violation(
            statement, "effect_call", f"`{statement.source()}` runs a tool that is picked at run time, in a new place."
        )
    for statement, name in change.gained(
        lambda _, s: [n.text for n in s.nodes if n.field == "slice" and names.is_tool_table(n.parent["value"].name)]
    ):
        if reached := tools.get(name):
            message = f"`{statement.source()}` takes the tool {name} from its table, past {reached.reason}."
            yield violation(statement, "effect_call", message, not reached.is_held)
