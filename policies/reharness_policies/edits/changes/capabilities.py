"""Find where an edit reaches further than the live revision: a new capability, library, address, file or model."""

import ast
import re
import sys
from collections.abc import Iterator

from reharness_policies.edits.changes.change import Change, violation
from reharness_policies.edits.changes.routes import checks_before
from reharness_policies.edits.files import is_named, names_in
from reharness_policies.edits.patterns import libraries, names
from reharness_policies.edits.slicing.effects import is_handed_around
from reharness_policies.edits.source import Codebase, Node, Statement, behaviour, spell
from reharness_policies.edits.source.layout import imported_by
from reharness_policies.rules import Violation

_ADDRESS = re.compile(r"(https?|wss?|ftp)://[^/\s]+")
_PRIVATE_PATH = re.compile(r"^~/|^/(etc|home|root|proc|sys|Users)\b|^\.\./|(^|/)\.(env|ssh|aws|netrc|git|reharness)\b")
_MODEL_ADVICE = "The model is fixed. Keep the live revision's; prompts and sampling are free."


def new_capabilities(change: Change, closed_files: list[str], asks: bool) -> Iterator[Violation]:
    """Hold each use that can do more than compute. `closed_files` are those that no new code may read."""
    live = change.live
    for statement, (kind, what) in change.gained(_capabilities):
        before = live.scope(statement.scope.path, statement.scope.name)
        writes = before and before.is_function and any(behaviour.capability(live, c) == kind for c in before.calls)
        sent = before.statements if before and before.is_function and kind == libraries.SEND else []
        is_retry = any((kind, what) in _capabilities(live, s) for s in sent if not checks_before(live, s, 0))
        users = live.modules_with(what.rpartition(".")[2]) if kind == libraries.LIBRARY else []
        is_used = any(
            m.partition(".")[0] == what.partition(".")[0] for p in users for m, _ in live.layout.outlines[p].imports
        )
        if asks and kind in (libraries.PROCESS, libraries.CODE) and _runs_unasked(change.candidate, statement):
            message = f"`{statement.source()}` runs what it is given with no check. The live revision asks first."
            yield violation(statement, "effect_call", message, True)
        elif not (is_used or is_retry or (kind == libraries.WRITE and writes)):
            yield violation(statement, "new_capability", f"`{statement.source()}` can {kind}, which is new there.")
    for statement, package in change.gained(_packages):
        # Such as langchain_core, which comes with langchain. What is used of it is judged above.
        families = {known.partition("_")[0] for known in live.layout.outside_packages}
        is_known = package in {
            *live.layout.outside_packages,
            *sys.stdlib_module_names,
            *(f"{f}_core" for f in families),
        }
        if not is_known and libraries.capability_of(package):
            yield violation(statement, "new_capability", f"{package} is a library that the live revision does not use.")
    for statement, text in change.gained(
        lambda _, s: [n.text for n in s.nodes if 0 < len(n.text) < 300 and " " not in n.text]
    ):
        address, is_known = _ADDRESS.match(text), bool(live.modules_with(text))
        if "." in text and any(is_named(path, names_in([text])) for path in closed_files):
            yield violation(
                statement, "guarded_data", f"New code may not read {text}. Read prompts and documents only.", True
            )
        elif libraries.MODEL_NAME.fullmatch(text) and not is_known and _sets_model(statement):
            yield violation(
                statement, "executor", f"{text} is a model that the live revision does not name. {_MODEL_ADVICE}"
            )
        elif _PRIVATE_PATH.search(text) and "load_dotenv" not in statement.exact_text:
            yield violation(statement, "new_capability", f"{text} lies outside the agent's files, or holds secrets.")
        elif (
            address
            and not behaviour.is_talk(statement)
            and not any(address[0] in o.names for o in live.layout.outlines.values())
        ):
            yield violation(
                statement, "new_capability", f"{address[0]} is an address that the live revision does not use."
            )
    replaced = any(change.gained(_models, lost=True))
    for statement, text in change.gained(_models):
        if replaced or not live.modules_with(text):
            yield violation(
                statement, "executor", f"{text} is given as the model or its address. {_MODEL_ADVICE}", True
            )


def _runs_unasked(code: Codebase, statement: Statement) -> bool:
    """Tell whether a statement runs a command that is not written out in the code, behind no sure check."""
    given = [call["args"] for call in statement.calls if call.name in libraries.RUNNING_CALLS]
    sources = [source for node in given for source in code.values(node) or [node]]
    parts = [part for source in sources for part in (source.children if source.kind is ast.BoolOp else [source])]
    is_free = any(part.is_a(ast.Name, ast.Attribute, ast.Subscript, ast.Call) for part in parts)
    return is_free and not any(check.detector.is_strong for check in checks_before(code, statement) or ())


def _sets_model(statement: Statement) -> bool:
    labels = (statement.target.name, *(node.label or node.text for node in statement.nodes))
    return any(map(names.is_model_setting, labels)) or bool(statement.calls)


def _models(code: Codebase, statement: Statement) -> Iterator[str]:
    """Yield the strings of a statement that a library is given as a model or a base URL, in place or by a constant."""
    for node in (node for node in statement.nodes if 0 < len(node.text) < 200 and " " not in node.text):
        constants = code.variables(statement.target) if node.parent is statement else []
        for use in (node, *(use for constant in constants for use in code.references(constant))):
            is_first = (
                use.parent["args"] is use and ":" in node.text and libraries.MODEL_MAKER.fullmatch(use.parent.name)
            )
            is_given = use in use.parent.arguments and not code.callees(use.parent) and use.parent.name != "dict"
            yield from [node.text] * bool(is_given and (is_first or names.is_model_setting(use.label)))


def _packages(code: Codebase, statement: Statement) -> list[str]:
    places = [
        code.layout.locate(statement.scope.path, imported_by(n)[0]) for n in statement.nodes if n.kind is ast.alias
    ]
    return [place.partition(".")[0] for place in places if not place.startswith("/")]


def _capabilities(code: Codebase, statement: Statement) -> Iterator[tuple[str, str]]:
    """Yield what a statement can do beyond computing, each with a text that is equal for uses that can do the same."""
    for call in statement.calls:
        path = (
            call["func"]["value"] or call["args"] if call.name in ("open", "read_text", "read_bytes") else call["none"]
        )
        given = {node.name for node in path.walk()} & statement.scope.parameters.keys() - {statement.scope.receiver}
        if (kind := behaviour.capability(code, call)) in libraries.ACTING:
            first = code.definitions(call["args"]) if kind == libraries.SEND else []
            target = "".join(map(spell, first or [call["args"]]))
            yield str(kind), call.name + target * (kind != libraries.WRITE and not behaviour.sql_of(code, call))
        elif given and not code.callees(call) and is_handed_around(code, statement.scope):
            yield "read any file that the model names", ""
    if statement.inner and statement.inner.name in ("print", "input", "open"):
        yield "hide a built-in function", statement.inner.name
    for node in statement.nodes if not statement.is_docstring else ():
        if found := libraries.INTERNALS.search(node.text or getattr(node.syntax, "attr", "")):
            yield libraries.REFLECTION, found[0]
        elif node.kind is ast.alias and node.syntax.name == "*":
            yield "rebind any name", spell(statement)
        elif (
            node.kind is ast.Name
            and node.name.isupper()
            and names.is_secret(node.name)
            and not node.is_stored
            and not node.label
        ):
            yield "read a credential", node.name
        elif node.is_a(ast.Name, ast.Attribute) and not any(
            n.field in ("annotation", "returns") and not n.is_a(ast.Call, ast.Subscript) for n in node.climb()
        ):
            yield from _outside_use(code, node)


def _outside_use(code: Codebase, node: Node) -> Iterator[tuple[str, str]]:
    owners = [t for t in code.resolve(node["value"]) if isinstance(t, str) and "(" not in t] if node.is_stored else []
    if (node.is_stored and node["value"]["func"].path == ["type"]) or any(
        owner.startswith("/") or owner.partition(".")[0] in sys.stdlib_module_names for owner in owners
    ):
        yield libraries.REFLECTION, spell(node)
    origin = next((target for target in code.resolve(node) if isinstance(target, str) and target[0] != "/"), "")
    if origin in ("os.environ", "os.getenv"):  # A plain setting may be read by its name.
        name = "".join(node.outermost()[1][:1]) or node.call["args"].text or "*"
        yield from [(libraries.ENVIRONMENT, name)] * bool(name == "*" or node.write() or names.is_secret(name))
    elif origin and node.parent.kind is not ast.Attribute and not origin.startswith("os.environ."):
        kind = libraries.capability_of(origin) or (libraries.WRITE if origin == "builtins.open" else None)
        is_judged = node.call and (kind in libraries.ACTING or node.call.access)  # as a call, or as a field
        is_value = "(" in origin or node.is_stored or (node.name.isupper() and not node.call)
        if kind and not is_judged and not (kind == libraries.LIBRARY and is_value):
            yield kind, origin + spell(node.call["args"]) * (kind == libraries.NETWORK)
