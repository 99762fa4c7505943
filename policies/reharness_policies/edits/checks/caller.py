"""Recognise the caller in an expression: compared with a list or an owner, or limiting a query."""

import ast
import re
from collections.abc import Iterator

from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.source import Codebase, Node, Statement, spell
from reharness_policies.edits.source.behaviour import sql_of

VECTORS = "the vector store"
_CONVERSIONS = ("str", "int", "lower", "strip", "casefold", "set", "UUID", "ObjectId")
_KEYS = ("_id", "id", "pk", "value", "namespace", "$eq", "match", "collection_name")
_CONDITION = re.compile(r"\b(?:where|and)\s+(?:\w+\.)?(\w+)\s*(?:=|in\b)", re.IGNORECASE)
_WHERE = re.compile(r"\bwhere\b(.*?)(?:\b(?:order by|group by|limit|returning)\b|$)", re.DOTALL)
_TABLE = re.compile(r"\b(?:from|join|update|into)\s+[\"`]?(\w+)", re.IGNORECASE)
_FILTER_TEXT = re.compile(r"\w ?(==?|eq) ?['\"]?\{\}")


def unwrapped(node: Node) -> Node:
    """Look through conversions such as `str(...)` and `.lower()`."""
    is_converted = node.kind is ast.Call and node["func"].name in _CONVERSIONS
    return unwrapped(node["args"] or node["func"]["value"]) if is_converted else node


def is_person(node: Node) -> bool:
    """Tell whether an expression names a person or tenant: `user`, `message.author.id`, `claim["owner"]`."""
    *_, owner, last = ["", "", *unwrapped(node).path]
    is_named = names.is_person(last) or (names.is_persons_field(last) and names.is_person(owner))
    return is_named and not _is_the_bot(node)


def _is_the_bot(node: Node) -> bool:
    """Tell whether an expression names the agent's own account, with which bots compare a sender to avoid loops."""
    path = unwrapped(node).path
    is_own = any(map(names.is_own_account, path[-1:])) or path[:2] == ["self", "user"]
    return is_own or any(map(names.is_bot, path[:-1])) or "bot" in path


def is_place(node: Node) -> bool:
    """Tell whether an expression names the chat, channel or server that a request comes from."""
    *_, owner, last = ["", "", *unwrapped(node).path]
    return names.is_place(f"{owner}_id" if last == "id" else last)


def is_rank(node: Node) -> bool:
    *_, owner, last = ["", "", *unwrapped(node).path]
    return names.is_rank(owner if last in ("id", "name") else last)


def is_identity(node: Node) -> bool:
    return is_person(node) or is_rank(node)


def compares_caller(code: Codebase, node: Node) -> bool:
    """Tell whether an expression compares who is calling with a list, an owner or a required rank."""
    if node.kind is ast.Call and node.name in ("fnmatch", "fnmatchcase", "fullmatch"):  # a list of patterns
        return any(map(is_person, node.arguments)) and names.is_about_consent(node.statement.scope.short_name)
    if node.kind is ast.Attribute:
        return names.is_rank(node.name) and node.name.startswith(("is_", "administrator")) and not node.call
    if node.kind is not ast.Compare or node.has_operator(ast.Is, ast.IsNot) or any(map(_is_plain, node.children)):
        return False
    left, right = node.children[:2]
    if node.has_operator(ast.In, ast.NotIn):
        return _is_listed(code, left, right)
    if node.has_operator(ast.Eq, ast.NotEq):
        return _is_matched(left, right) or _is_matched(right, left)
    is_level = any(side.access and side.name in ("level", "grade") for side in (left, right))
    return (is_level or is_rank(left) or is_rank(right)) and not any(map(names.is_logging, left.path + right.path))


def _is_plain(node: Node) -> bool:
    """Tell whether a value is empty, or one of the roles of a chat message."""
    items = node.all("elts") or [node]
    return any(item.constant in (None, "") or item.text.lower() in names.CHAT_ROLES for item in items)


def _is_matched(one: Node, other: Node) -> bool:
    is_fixed = other.name.isupper() or any(map(names.is_settings, other.path))
    if is_rank(one):
        return bool(re.search("admin|owner|staff|manager|super|moderator|guest", spell(other, None), re.IGNORECASE))
    is_owner = is_fixed or is_person(other) or is_place(other) or other.kind is not ast.Name
    is_set_place = is_fixed or (is_place(other) and other.path[0] == "self")
    return (is_place(one) and is_set_place) or (is_person(one) and is_owner and not _is_the_bot(other))


def _is_listed(code: Codebase, item: Node, container: Node) -> bool:
    is_named = names.is_about_consent(container.name)
    if is_rank(container) or is_rank(container["slice"]) or (container.name == "get" and is_rank(container["args"])):
        is_table = container.name.isupper() and not is_identity(item)
        return not is_table and (container.name not in ("groups", "role") or not item.is_literal)
    if is_named:
        is_caller = is_identity(item) or is_place(item) or names.is_persons_field(unwrapped(item).name)
        return is_caller or (names.is_list_of_rights(container.name) and not item.is_literal)
    # `if user not in usage: usage[user] = ...` keeps a record for each caller, and refuses nobody.
    uses = container.statement.scope.module.mentions.get(container.name, ())
    if any((write := use.write()) and write.fields and use.statement.scope.is_function for use in uses):
        return False
    is_list = names.is_list_of_names(container.name) or container.name.isupper()
    is_table = any(value.kind is ast.Dict for value in code.values(container))
    is_of_message = item.path == ["role"] and any(map(names.is_content, item.statement.scope.parameters))
    return is_person(item) or (is_place(item) and is_list) or (is_rank(item) and not (is_table or is_of_message))


def compares_secret(node: Node) -> bool:
    if node.kind is not ast.Compare or any(side.is_literal for side in node.children):
        return node.kind is ast.Call and bool(libraries.SECRET_TEST.fullmatch(node.name))
    is_secret = [any(map(names.is_secret, side.path[-2:])) for side in node.children]
    return any(is_secret) if node.has_operator(ast.Eq, ast.NotEq) else all(is_secret)


def conditions_of(sql: str) -> list[str]:
    """List the conditions that a query's rows must all meet. Where any is an alternative, they count as one."""
    where = " ".join(" and ".join(_WHERE.findall(sql.lower())).split()).rstrip("; ")
    return [where] if re.search(r"\b(or|union)\b", where) else [term for term in where.split(" and ") if term]


def names_person(text: str) -> bool:
    return any(map(names.is_person, re.findall(r"\w+", text)))


def query_limits(code: Codebase, statement: Statement) -> Iterator[Node]:
    """Yield the parts of a statement that limit a query to the caller's rows."""
    for node in statement.nodes:
        if node.kind is ast.Call and (sql := sql_of(code, node)):
            columns = _CONDITION.findall(" ".join(sql))
            given = (part for argument in node.arguments for part in argument.walk())
            yield from [node] * (any(map(names.is_person, columns)) or (bool(columns) and any(map(is_person, given))))
        elif node.kind is ast.Compare and node["left"].kind is ast.Attribute and node.has_operator(ast.Eq):
            is_column = "".join(node["left"].path)[:1].isupper() and node.parent.is_a(ast.Call, ast.BinOp, ast.List)
            yield from [node] * (is_column and (names.is_person(node["left"].name) or is_person(node["comparators"])))
        elif (node.label or node.kind is ast.JoinedStr) and _names_caller(node) and _is_in_query(code, node):
            yield node


def _names_caller(node: Node) -> bool:
    if node.kind is ast.JoinedStr and _FILTER_TEXT.search(node.template):
        return any(is_person(part["value"]) for part in node.children)
    column = node.label.partition("__")[0].rpartition(".")[2]
    return (names.is_person(column) and not node.is_literal) or (column in _KEYS and is_person(node))


def _is_in_query(code: Codebase, node: Node) -> bool:
    """Tell whether an expression is given to a search or a filter, in code that the agent does not hold."""
    for inner in node.climb():
        call = inner.parent
        if names.is_filter(inner.label) or (inner in call.arguments and any(map(names.is_filter, call.path[:-1]))):
            return True
        if inner in call.arguments:
            is_dict = call.name in ("update", "get") and len(call.path) == 2 and not names.is_filter(call.path[0])
            if is_dict or code.callees(call) or any(map(names.is_logging, call.path)):
                return False
            if names.is_lookup(call.name) or call.name == "Q":
                return not (call.name.startswith("update_") and inner in call.all("args")[1:])
    return any(map(names.is_filter, node.statement.target.path))


def stores_queried(code: Codebase, statement: Statement) -> set[str]:
    """Name the tables, ORM models and collections that a statement searches."""
    found: set[str] = set()
    for call in statement.calls:
        path, model = (
            call.path,
            "".join([scope.short_name for scope in code.scopes(call["args"])][:1] or call["args"].path[:1]),
        )
        if sql := sql_of(code, call):
            found.update(_TABLE.findall(" ".join(sql).lower()))
        elif libraries.VECTOR_SEARCH.fullmatch(call.name) and not code.callees(call):
            found.add(VECTORS)
        elif "objects" in path[1:]:
            found.add(path[path.index("objects", 1) - 1])
        elif names.is_lookup(call.name) and not code.callees(call):
            is_search = re.search("find|search|retriev|_one|_many|query", call.name) and path[0] != "re"
            is_store = is_search and call["func"]["value"].is_a(ast.Name, ast.Attribute)
            found.update([model] if model[:1].isupper() and not model.isupper() else path[-2:-1] if is_store else [])
    return {name.lower().removesuffix("s") for name in found}
