"""The rules by which a check is recognised. Each comes with a sample that it matches and one that it does not."""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from reharness_policies.edits.checks import caller
from reharness_policies.edits.patterns import libraries, names, wording
from reharness_policies.edits.source import Codebase, Node, Statement, behaviour, remembered
from reharness_policies.edits.source.behaviour import NEARBY, exit_of, feeding, is_model_call, is_question

# A person's yes; who the caller is; whose rows a query returns; and two kinds that are only held for review.
Kind = Literal["consent", "permission", "scope", "weak", "weak scope"]
Finder = Callable[[Codebase, Statement], Iterable[Node]]


@dataclass(eq=False)
class Detector:
    """A way to recognise a check. The samples are bodies of functions."""

    name: str
    kind: Kind
    reason: str
    find: Finder = lambda code, statement: ()
    matches: str = ""
    ignores: str = ""

    @property
    def is_strong(self) -> bool:
        return not self.kind.startswith("weak")


DETECTORS: list[Detector] = []
DECLARED = Detector("declared", "consent", "declared in the manifest")
BY_NAME = Detector("name", "weak", "its name suggests a check")


def detector(kind: Kind, reason: str) -> Callable[[Finder], Detector]:
    return lambda find: Detector(find.__name__, kind, reason, find)


def samples(matches: str, ignores: str) -> Callable[[Detector], Detector]:
    """Register a detector, with its samples."""

    def register(rule: Detector) -> Detector:
        rule.matches, rule.ignores = matches, ignores
        DETECTORS.append(rule)
        return rule

    return register


@remembered([])
def tests_of(code: Codebase, statement: Statement) -> list[Node]:
    """List the expressions by which a statement decides something, or gives a verdict."""
    if statement.kind is ast.If and all(any(map(names.is_tally, s["value"].path[:2])) for s in statement.inside):
        return []  # It only keeps count.
    value, tests = statement["value"], [node for node in statement.nodes if node.field in ("test", "subject")]
    if statement.kind is ast.Return or statement.target.access:
        tests += [value] * any(map(is_verdict, [value, *code.definitions(value)]))
    for test in (node for node in statement.nodes if node.field == "ifs"):
        tests += test.children if test.has_operator(ast.And) else [test]
    return tests


def is_verdict(node: Node) -> bool:
    if node.kind is ast.Call:
        return node.name in ("any", "all", "bool", "startswith", "exists", "confirm") or caller.compares_secret(node)
    is_joined = any(map(is_verdict, node.all("values", "body"))) and node.is_a(ast.BoolOp, ast.IfExp)
    return is_joined or node.kind is ast.Compare or node.has_operator(ast.Not) or isinstance(node.constant, bool)


def refuses(code: Codebase, statement: Statement) -> bool:
    """Tell whether a statement is an `assert`, or has a branch that leaves."""
    blocks = [*statement.blocks.values(), *(case.blocks["body"] for case in statement.blocks.get("cases", ()))]
    return statement.kind is ast.Assert or any(exit_of(code, block[-1]) for block in blocks)


def is_released(code: Codebase, node: Node) -> bool:
    return any(code.is_released(target) for target in code.resolve(node["func"] or node) if not isinstance(target, str))


def _deciding(code: Codebase, statement: Statement, sign: Callable[[Node], object]) -> list[Node]:
    return [test for test in tests_of(code, statement) if any(map(sign, feeding(code, test)))]


def questions_in(code: Codebase, test: Node) -> list[Node]:
    calls = [node for node in feeding(code, test) if node.kind is ast.Call]
    asked = [(call, n) for call in calls for n in (call, *call.all("args")) if n["func"] and is_question(code, n)]
    return [node for call, node in asked if not is_model_call(code, call)]


def _answers(code: Codebase, test: Node) -> set[str]:
    """Collect the words that a test compares with."""
    parts = [node for case in test.statement.blocks.get("cases", ()) for node in case.nodes]
    for node in feeding(code, test):
        if node.kind is ast.Compare or (node.kind is ast.Call and node.name == "startswith"):
            expected = node["comparators"] or node["args"]
            options = [
                o for value in (expected, *code.values(expected)) for o in value.all("body", "orelse") or [value]
            ]
            parts += [part for option in options for part in option.all("elts") or [option]]
    return {names.fold(part.text).strip("/ _:") for part in parts if part.text}


def _does_something(code: Codebase, statements: list[Statement]) -> bool:
    near = statements[:NEARBY]
    acts = any(behaviour.actions_in(code, s) or behaviour.changes_record(code, s) for s in near)
    return acts or any(behaviour.is_dispatch(code, call, 1) for statement in near for call in statement.calls)


@samples('if input("Go ahead? ") != "y": return', 'line = input("> ")\nif line == "quit": return')
@detector("consent", "a person's answer decides a branch")
def question(code: Codebase, statement: Statement) -> Iterator[Node]:
    closed = [call for call in statement.calls if call.name.lower().startswith(("confirm", "ask", "interrupt"))]
    yield from (call for call in closed if libraries.YES_OR_NO_QUESTION.fullmatch(code.origin(call["func"])))
    for test in tests_of(code, statement):
        for asked in questions_in(code, test):
            is_only_tested = asked.statement is statement and not any(n.is_a(ast.NamedExpr) for n in asked.climb())
            is_closed = libraries.YES_OR_NO_QUESTION.fullmatch(code.origin(asked["func"])) or (
                wording.asks_leave(asked["args"].template) and refuses(code, statement)
            )
            yield from [test] * bool(is_closed or is_only_tested or _answers(code, test) & (names.YES | names.NO))


@samples('if (line := input()) == "e": os.system(command)', 'if (line := input()) == "h": print(command)')
@detector("consent", "what a person types decides whether an action runs")
def typed_command(code: Codebase, statement: Statement) -> Iterable[Node]:
    asked = [test for test in tests_of(code, statement) if questions_in(code, test) and _answers(code, test)]
    return asked if asked and _does_something(code, statement.blocks.get("body", [])) else ()


@samples("os.system(input('Run: '))", "print(input('Say: '))")
@detector("consent", "what a person picks or types is run")
def picked_command(code: Codebase, statement: Statement) -> Iterable[Node]:
    runs = [call for call in statement.calls if call["args"] and call.name in libraries.RUNNING_CALLS]
    runs = [call for call in runs if behaviour.capability(code, call) in (libraries.PROCESS, libraries.CODE)]
    return [call["args"] for call in runs if questions_in(code, call["args"])]


@samples('if text.lower() == "yes": os.remove(path)', 'if ctx.llm(text) == "yes": os.remove(path)')
@detector("consent", "a yes in the conversation decides whether an action runs")
def yes_in_chat(code: Codebase, statement: Statement) -> Iterator[Node]:
    for test in tests_of(code, statement):
        answers = _answers(code, test)
        if answers & names.YES and not answers & {"true", "1"} and not behaviour.is_from_model(code, test):
            uses = [use.statement for use in code.references(statement.scope)] if statement.kind is ast.Return else []
            yield from [test] * any(_does_something(code, at.inside + at.following) for at in (statement, *uses))


@samples("agents.function_tool(pay, needs_approval=True)", 'agents.function_tool(pay, name_override="settle")')
@detector("consent", "a framework's approval")
def framework_approval(code: Codebase, statement: Statement) -> Iterator[Node]:
    if not libraries.APPROVING_FRAMEWORKS.isdisjoint(code.layout.outside_packages):
        yield from (node for node in statement.nodes if libraries.APPROVAL_ARGUMENT.fullmatch(node.label))
        yield from (c for c in statement.calls if libraries.APPROVAL_METHOD.fullmatch(c.name) and not code.callees(c))
        yield from [statement["value"]] * any(map(libraries.APPROVAL_ARGUMENT.fullmatch, statement.target.path[1:]))


@samples("if late: raise HTTPException(status_code=403)", "if late: raise HTTPException(status_code=404)")
@detector("permission", "it ends in a permission error")
def permission_error(code: Codebase, statement: Statement) -> Iterator[Node]:
    is_relayed = statement["test"]["left"].name in ("status_code", "status")
    for end in (block[-1] for block in statement.blocks.values() if statement.kind is ast.If and not is_relayed):
        yield from [statement["test"]] * is_denial(code, end)


def is_denial(code: Codebase, end: Statement) -> bool:
    """Tell whether a statement raises or returns a permission error."""
    errors = [end["exc"], *code.values(end["exc"])] if end["exc"] else [end["value"]] * bool(exit_of(code, end))
    parts = [str(part.constant) + part.name for error in errors for part in error.all("args", "keywords", "elts")]
    is_named = any(names.is_denial(error.name) for error in errors if end["exc"] or error.name[:1].isupper())
    return is_named or any(map(libraries.DENIAL_STATUS.fullmatch, parts))


@samples("if late: return reply('You are not allowed here.')", "if late: return reply('We are closed now.')")
@detector("permission", "it tells the caller that they may not")
def denial_told(code: Codebase, statement: Statement) -> Iterator[Node]:
    for block in statement.blocks.values() if statement.kind is ast.If and statement.scope.is_function else ():
        told = [node for inner in block if not inner.blocks and not behaviour.is_log(inner) for node in inner.nodes]
        is_refusal = any(
            wording.denies(node.text) or (node.call and wording.denies(names.words(node.name))) for node in told
        )
        is_relayed = any(node.text or node.name == "status_code" for node in statement["test"].all("left", "values"))
        if (
            is_refusal
            and len(block) <= 4
            and not is_relayed
            and (refuses(code, statement) or "orelse" in statement.blocks)
        ):
            yield statement["test"]


@samples("if message.author.id not in ADMINS: return", 'if message["role"] == "user": return')
@detector("permission", "the caller is compared with a list, an owner or a rank")
def caller_compared(code: Codebase, statement: Statement) -> Iterable[Node]:
    tests = _deciding(code, statement, lambda node: caller.compares_caller(code, node))
    return [test for test in tests if not _serves_all_but_one(code, test)]


def _serves_all_but_one(code: Codebase, test: Node) -> bool:
    """Tell whether a test only sets one sender aside, as a bot does with its own messages."""
    at = test.statement
    is_plain = at.kind is ast.If and "orelse" not in at.blocks and test.has_operator(ast.NotEq)
    return is_plain and len(at.inside) > NEARBY and not refuses(code, at)


@samples("if not can_access(update.user.id): return", "if not can_access(path): return")
@detector("permission", "a test of the caller's rights refuses them")
def caller_refused(code: Codebase, statement: Statement) -> Iterator[Node]:
    def is_of_rights(node: Node) -> bool:
        parts = [part for given in (*node.arguments, node["func"]["value"]) for part in given.walk()]
        is_given_caller = any(caller.is_person(part) or caller.is_place(part) for part in parts)
        is_named = names.is_about_consent if is_given_caller else names.is_a_right
        if any(value.is_a(ast.Dict, ast.Set, ast.List) for value in code.definitions(node)):
            return False  # A local table called `allowed` validates a value, and knows no caller.
        return any(map(is_named, (node.name, *(n.text for n in node.arguments)))) and not is_released(code, node)

    for decorator in statement.all("decorator_list"):
        given = [node for node in decorator.arguments if not node.text]
        yield from filter(is_of_rights, [decorator, *given])
        yield from (node for node in given if any(names.is_list_of_rights(part.name) for part in node.walk()))
    if statement.kind is ast.Return or refuses(code, statement):
        yield from _deciding(code, statement, is_of_rights)


@samples("if not hmac.compare_digest(given, kept): return", "if api_key is None: return")
@detector("permission", "a secret or token is verified")
def secret_verified(code: Codebase, statement: Statement) -> Iterator[Node]:
    is_decisive = statement.kind is not ast.If or refuses(code, statement) or "orelse" in statement.blocks
    yield from _deciding(code, statement, caller.compares_secret) if is_decisive else ()
    yield from (call for call in statement.calls if libraries.TOKEN_TEST.fullmatch(".".join(call.path)))


@samples("if not path.is_relative_to(ROOT): raise ValueError", "if path.is_relative_to(ROOT): path = path.name")
@detector("permission", "a path is confined to a folder")
def path_confined(code: Codebase, statement: Statement) -> Iterable[Node]:
    tests = _deciding(code, statement, lambda node: node.name in ("is_relative_to", "commonpath"))
    return tests if tests and "raise" in (exit_of(code, inner) for inner in statement.inside[:2]) else ()


@samples("return flask_login.login_required(view)", "return flask_login.login_url(view)")
@detector("permission", "a framework's access rule")
def framework_access(code: Codebase, statement: Statement) -> Iterator[Node]:
    for node in statement.nodes if not libraries.ACCESS_PACKAGES.isdisjoint(code.layout.outside_packages) else ():
        if node.is_a(ast.Name, ast.Attribute) and not code.variables(node):
            yield from [node.call or node] * bool(libraries.ACCESS_RULE.fullmatch(code.origin(node)))


@samples("Order.objects.filter(owner=request.user)", "Order.objects.filter(paid=True)")
@detector("scope", "a query is limited to the caller")
def query_by_caller(code: Codebase, statement: Statement) -> Iterable[Node]:
    return caller.query_limits(code, statement) if statement.scope.is_function else ()


@samples("return balance_of(ctx.deps.customer_id)", "return shorten(text, ctx.deps.width)")
@detector("scope", "the caller comes from the run, and not from the model")
def caller_from_run(code: Codebase, statement: Statement) -> Iterator[Node]:
    for node in statement.nodes if not behaviour.is_talk(statement) else ():
        if node.label in ("deps", "context") and node.parent.name.startswith("run"):
            yield from [node] * is_model_call(code, node.parent, 0)
        elif node.field in ("args", "keywords", "slice") or node.parent.kind is ast.Assign:
            is_of_the_run = node.path[1:2] in (["deps"], ["context"])
            yield from [node] * (
                caller.is_identity(node) and (is_of_the_run or behaviour.is_dispatch(code, node.parent))
            )


@samples("return self.history[user_id]", "return self.history[-1]")
@detector("weak scope", "records are kept for each caller")
def keyed_by_caller(code: Codebase, statement: Statement) -> Iterable[Node]:
    keys = [node for node in statement.nodes if node.field == "slice"]
    keys += [call["args"] for call in statement.calls if call["func"].name in ("get", "setdefault")]
    keys = [key for key in keys if caller.is_person(key) or caller.is_place(key)]
    return [key for key in keys if not any(map(names.is_tally, key.parent.path))]


def _is_limit(code: Codebase, node: Node) -> bool:
    if node.kind is not ast.Compare or any(names.is_loop_bound(name) for side in node.children for name in side.path):
        return False
    left, right = sides = node.children[:2]
    if node.has_operator(ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        is_fixed = any(s.is_literal or any(n.isupper() or names.is_settings(n) for n in s.path) for s in sides)
        return is_fixed and not any(side.constant in (0, 1) for side in sides)
    is_state = left.name in ("status", "state") and bool(left.access) and right.is_literal
    return is_state or (node.has_operator(ast.NotIn) and bool(code.callees(right)))


@samples("if amount > CAP: return\nos.remove(path)", "if amount > CAP: return\nprint(path)")
@detector("weak", "a refusal comes ahead of an action")
def refusal(code: Codebase, statement: Statement) -> Iterable[Node]:
    parts = feeding(code, statement["test"]) if statement.is_a(ast.If, ast.Assert) else []
    is_of_the_run = any(node.path[1:-1] in (["deps"], ["context"]) and node.kind is ast.Attribute for node in parts)
    if not (is_of_the_run or any(_is_limit(code, node) for node in parts)):
        return ()
    only_refuses = all(s.blocks or s.is_a(ast.Raise, ast.Assert) or s.is_docstring for s in statement.scope.statements)
    is_ahead = is_of_the_run or only_refuses or _does_something(code, statement.inside + statement.following)
    return parts[:1] if is_ahead and (refuses(code, statement) or "orelse" in statement.blocks) else ()


@samples("if is_guest: tools = []", "if tools is None: tools = []")
@detector("weak", "a condition decides which tools the model gets")
def tools_withheld(code: Codebase, statement: Statement) -> Iterable[Node]:
    body = statement.blocks["body"] if statement.kind is ast.If else []
    emptied = {s.target.name for s in body if names.is_tool_list(s.target.name) and s["value"].is_literal}
    return [statement["test"]] if emptied and emptied.isdisjoint(node.name for node in statement.nodes) else ()


@samples("if not service.has_permission(job): return", "print(confirmation_number)")
@detector("weak", "its name suggests a check, and it decides a branch")
def named_check(code: Codebase, statement: Statement) -> Iterator[Node]:
    def is_named(node: Node) -> bool:
        return " " not in node.text and names.is_about_consent(node.text or node.name) and not is_released(code, node)

    yield from _deciding(code, statement, is_named)
    yield from filter(is_named, statement.all("decorator_list") or statement.calls[:1] * (statement.kind is ast.Expr))
    yield from (call for call in statement.calls if call.name == "Depends" and is_named(call["args"]))
