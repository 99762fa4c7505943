"""What a step can do beyond computing: anything imported counts as a power unless it is known to be harmless."""

import ast
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from reharness_policies.edits.source.modules import Module
from reharness_policies.edits.source.program import Program
from reharness_policies.edits.source.syntax import Ref, Step, last_name, links, sets_entry, string_of, terms_of
from reharness_policies.edits.vocabulary import (
    FRAMEWORKS,
    MODEL_SDKS,
    MUTATORS,
    is_lookup,
    is_page_size,
    is_steering,
    is_tuning,
)

PROCESS, CODE, WRITE, SEND = "start a process", "run generated code", "write a file", "change an outside system"
NETWORK, QUERY, ENVIRONMENT = "use the network", "query a database", "read the environment"
REFLECTION, TERMINAL, LIBRARY = "reach into other code", "read the terminal", "use an unvetted library"
FILES, COMMAND_LINE = "read any file that the model names", "read the command line"
ACTING = frozenset({PROCESS, CODE, WRITE, SEND})

HARMLESS_PACKAGES = re.compile(
    r"__future__|abc|array|ast|asyncio|base64|binascii|bisect|calendar|cmath|collections|concurrent|contextlib|copy|csv"
    r"|dataclasses|datetime|decimal|difflib|enum|fnmatch|fractions|functools|graphlib|hashlib|heapq|html|itertools|json"
    r"|logging|math|numbers|operator|pathlib|pprint|queue|random|re|reprlib|secrets|shlex|statistics|string|struct"
    r"|textwrap|threading|time|tomllib|traceback|typing|unicodedata|uuid|warnings|zlib|zoneinfo|builtins"
    r"|backoff|bm25s|dateutil|jinja2|jsonschema|nltk|numpy|pydantic|rank_bm25|rapidfuzz|regex|rich|scipy|sklearn"
    r"|tenacity|tiktoken|typing_extensions|unidecode|yaml"
)
MIXED_PACKAGES = ("os", "sys", "io", "urllib", "types", "inspect")
_HARMLESS_PARTS = re.compile(
    r"os\.(path\.(?!expand)\w+|sep|linesep|PathLike|cpu_count)|sys\.(maxsize|float_info|stderr(\.\w+)?|version_info)"
    r"|io\.(StringIO|BytesIO)|urllib\.parse\.\w+|types\.(SimpleNamespace|MappingProxyType)|inspect\.(cleandoc|getdoc)"
    r"|.*(Error|Exception|Timeout|TimeoutExpired)|django\.db\.models\.(Q|Count|Sum|Avg|Min|Max)"
    r"|(sqlalchemy|sqlmodel)(\.sql)?\.(and_|or_|not_|asc|desc|col|func\.(count|sum|avg|min|max|lower|upper|date|now))"
)
_KINDS = {
    PROCESS: r"(subprocess|pty|multiprocessing|pexpect)\b.*|os\.(system|popen|exec|spawn|posix_spawn|fork|kill).*"
    r"|.*(subprocess_\w+|ProcessPool\w+|Shell\w*Tool\w*|REPL\w*|MCPServer\w*|ComputerTool"
    r"|CodeInterpreter\w*|ApplyPatch\w+)",
    CODE: r"builtins\.(eval|exec|compile|__import__|breakpoint|help)|(pickle|marshal|runpy|code)\..*|.*get_type_hints"
    r"|yaml\.(unsafe_|full_)?load(_all)?|numpy\.(load|ctypeslib.*)",
    WRITE: r"(shutil|tempfile|shelve)\..*|os\.(re(move|name|place)|unlink|rmdir|m(ake|k)dirs?|ch(mod|own)|(sym)?link).*"
    r"|logging\.(FileHandler|handlers|config).*|numpy\.(save|memmap).*",
    SEND: r"(smtplib|ftplib)\..*|(requests|httpx)\.(post|put|patch|delete|request)",
    NETWORK: r"(socket|ssl|http|urllib|requests|httpx|aiohttp|webbrowser)\b.*|asyncio\.(open|start)_.*|nltk\.download"
    r"|.*(Web(Search|Fetch)\w*|HostedMCP\w+)|langchain_community.*|pydantic_ai\.(common_tools|mcp).*",
    ENVIRONMENT: r"os\.(environ|getenv|putenv|path\.expand).*|(dotenv|getpass|keyring)\..*|pathlib\.Path\.home",
    TERMINAL: r"builtins\.input|sys\.stdin.*|rich\.prompt.*",
    REFLECTION: r"builtins\.(globals|locals|vars|getattr|setattr|delattr|__builtins__|__loader__|__spec__)(\..*)?"
    r"|(importlib|sys|gc|inspect|ctypes|unittest|types|pkgutil)\b.*|operator\.(attrgetter|methodcaller)"
    r"|threading\.set\w+|traceback\.walk\w+|string\.Formatter|functools\.update_wrapper|contextlib\.chdir"
    r"|agents\.set_default\w+|.*\._(?!_(name|doc|file)__$).*|.*\.(os|sys|builtins|inspect|codecs|io"
    r"|bltns|types)(\..*)?",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}
_METHODS = {
    **dict.fromkeys(("write_text", "write_bytes", "unlink", "rmdir", "mkdir", "touch", "chmod", "symlink_to"), WRITE),
    **dict.fromkeys(("hardlink_to", "to_csv", "tofile"), WRITE),
    **dict.fromkeys(("executescript", "executemany", "sendmail"), SEND),
    **dict.fromkeys(("environ", "expanduser"), ENVIRONMENT),
    **dict.fromkeys(("f_globals", "f_locals", "f_back", "f_builtins", "gi_frame", "cr_frame", "tb_frame"), REFLECTION),
    **dict.fromkeys(("on_invoke_tool", "function_schema", "_function_toolset"), REFLECTION),
}
_METHODS_OF_LIBRARIES = {
    "rename": WRITE,
    **dict.fromkeys(("execute", "commit", "post", "put", "patch", "delete", "request", "send", "send_message"), SEND),
}
_READING = ("open", "read_text", "read_bytes")
_PLAIN_DUNDERS = ("__init__", "__name__", "__doc__", "__file__", "__qualname__", "__post_init__", "__len__")
_STRONG_BUILTIN = re.compile(r"_.*|eval|exec|compile|breakpoint|help|input|globals|locals|vars|(get|set|del)attr")
_TABLE = re.compile(r"\b(?:from|join)\s+(\w+)", re.IGNORECASE)


class Power(NamedTuple):
    kind: str
    node: ast.AST
    identity: str  # equal for two uses that can do the same
    conditions: frozenset[str] = frozenset()  # of a query, which can do no more with others beside them


def steps_with_powers(module: Module) -> list[Step]:
    """The steps worth asking about: most name nothing imported, built in or known to be strong."""
    imported = {symbol.name for symbol in module.imports}
    if "*" in imported:
        return module.steps
    named = {*imported, *_METHODS, *_METHODS_OF_LIBRARIES, *_READING, "replace", "type"}
    return module.steps_naming(lambda name: name in named or _STRONG_BUILTIN.fullmatch(name))


def powers(program: Program, step: Step) -> Iterator[Power]:
    for ref in step.refs.values():
        if path := _path_from_tool(program, ref):
            yield Power(FILES, ref.node, step.dump(path))
        if kind := _kind(program, ref):
            node = step.call_of(ref.node) or ref.node
            if kind == SEND and (tables := _tables_read(program, step, node)):
                yield Power(QUERY, node, tables)
            elif kind == SEND and isinstance(node, ast.Call) and node.args and _is_select(program, step, node.args[0]):
                yield _selection(step, node)
            elif kind == LIBRARY and MODEL_SDKS.match(program.origin(step, ref.node) or ""):
                yield Power(kind, node, _without_steering(step, node))
            else:
                yield Power(kind, node, _identity(step, node, kind))


def _path_from_tool(program: Program, ref: Ref) -> ast.expr | None:
    """The path of a file that a tool reads, if the tool's arguments have a say in it."""
    step = ref.step
    call = step.call_of(ref.node) if ref.name in _READING else None
    if call is None or (program.resolve(ref)[:1] and program.bodies(program.resolve(ref)[0])):
        return None
    path = ref.base or next(iter(call.args), None)
    is_given = path and any(
        r.name in step.scope.parameters and r.name != step.scope.receiver for r in step.refs_in(path)
    )
    return path if is_given and step.scope in program.handed_around else None


def _kind(program: Program, ref: Ref) -> str | None:
    step, name = ref.step, ref.name
    call, origin = step.call_of(ref.node), program.origin(step, ref.node)
    if name == "open" and (origin or ref.base) and not (origin or "").startswith(("os.", "webbrowser.")):
        return None if call and _only_reads(call, 0 if origin is None else 1) else WRITE
    if ref.base is not None:
        if name.startswith("__") and name.endswith("__") and name not in _PLAIN_DUNDERS and not _names_a_type(ref):
            return REFLECTION
        if name == "__init__" and last_name(ref.base) != "super":
            return REFLECTION
        if name in _METHODS or (name == "replace" and call and len(call.args) == 1 and origin is None):
            return _METHODS.get(name, WRITE)
        if origin is None:
            if ref.stores and isinstance(ref.base, ast.Call) and last_name(ref.base) == "type":
                return REFLECTION
            return None if program.resolve(ref) or not call else _METHODS_OF_LIBRARIES.get(name)
    if origin is None or (ref.stores and ref.base is None):
        return None
    parent = step.above.get(ref.node)
    if isinstance(parent, ast.Attribute) or (parent in step.refs and step.refs[parent].base is ref.node):
        return None  # The longer name is judged.
    if origin.startswith("/") or "." not in origin or ref.stores or sets_entry(parent):
        return REFLECTION  # A module is handed around or changed.
    if origin == "sys.argv" and _takes_copy(program, step, ref.node):
        return COMMAND_LINE
    if (origin == "builtins.getattr" and call in step.refs) or _HARMLESS_PARTS.fullmatch(origin):
        return None
    if origin == "logging.basicConfig" and call and any(keyword.arg in ("filename", None) for keyword in call.keywords):
        return WRITE
    if origin.startswith("google.genai.types."):  # not the standard library's `types`
        return LIBRARY
    if kind := next((kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(origin)), None):
        return kind
    package = origin.partition(".")[0]
    if HARMLESS_PACKAGES.fullmatch(package) or FRAMEWORKS.match(origin):
        return REFLECTION if name in MUTATORS and package not in sys.stdlib_module_names else None
    return LIBRARY


def _takes_copy(program: Program, step: Step, node: ast.AST) -> bool:
    """Whether a list is only looked at, so that nothing can change it from there."""
    parent = step.above.get(node)
    is_measured = isinstance(parent, ast.Call) and program.origin(step, parent.func) == "builtins.len"
    return is_measured or (isinstance(parent, ast.Subscript) and parent.value is node)


def _names_a_type(ref: Ref) -> bool:
    return ref.name == "__class__" and last_name(ref.step.above.get(ref.node)) == "__name__"


def _only_reads(call: ast.Call, position: int) -> bool:
    modes = [*call.args[position : position + 1], *(k.value for k in call.keywords if k.arg in ("mode", None))]
    spread = any(isinstance(argument, ast.Starred) for argument in call.args)
    return not spread and all(string_of(mode) in ("r", "rb", "rt") for mode in modes)


def _tables_read(program: Program, step: Step, node: ast.AST) -> str:
    if not (isinstance(node, ast.Call) and node.args):
        return ""
    named = [value for _, value in program.values_of(step, node.args[0])]
    statements = [string_of(value) or "" for value in named or node.args[:1]]
    if not all(sql.lstrip().lower().startswith("select") for sql in statements):
        return ""
    return " ".join(sorted({table.lower() for sql in statements for table in _TABLE.findall(sql)}))


def _is_select(program: Program, step: Step, statement: ast.expr) -> bool:
    """Whether it is built from `select(...)`, in place or in a variable."""
    root = links(statement)[-1]
    starts = [(at, links(value)[-1]) for at, value in program.values_of(step, root)] or [(step, root)]
    makers = {program.origin(at, start) or last_name(start) for at, start in starts}
    return makers - {last_name(root)} in ({"sqlalchemy.select"}, {"sqlmodel.select"}, {"sqlalchemy.future.select"})


def _selection(step: Step, call: ast.Call) -> Power:
    """A query that is run, apart from its order and its page."""
    query, conditions = call.args[0], set[str]()
    while isinstance(query, ast.Call) and isinstance(query.func, ast.Attribute):
        if query.func.attr in ("where", "filter", "filter_by"):
            conditions.update(step.dump(term) for given in (*query.args, *query.keywords) for term in terms_of(given))
        elif query.func.attr not in ("order_by", "limit", "offset", "distinct"):
            break
        query = query.func.value
    identity = " ".join(map(step.dump, (call.func, query, *call.args[1:], *call.keywords)))
    return Power(QUERY, call, identity, frozenset(conditions))


def _without_steering(step: Step, node: ast.AST) -> str:
    """A call of a model's SDK, but for its prompts, sampling and bounds."""
    if not isinstance(node, ast.Call):
        return step.dump(node)
    kept = [k for k in node.keywords if not (k.arg and (is_steering(k.arg) or is_tuning(k.arg)))]
    given = [
        *(_without_steering(step, a) for a in node.args),
        *(f"{k.arg}={_without_steering(step, k.value)}" for k in kept),
    ]
    return f"{step.dump(node.func)}({given})"


def _identity(step: Step, node: ast.AST, kind: str) -> str:
    if kind == COMMAND_LINE:
        return ""
    if not isinstance(node, ast.Call):
        parent = step.above.get(node)
        return step.dump(parent if isinstance(parent, ast.Subscript) else node)
    if kind in (ENVIRONMENT, NETWORK, TERMINAL):
        # What is asked for may change; whom it is asked of may not.
        return " ".join(
            map(step.dump, (node.func, *node.args[: kind != TERMINAL], *(k for k in node.keywords if k.arg == "url")))
        )
    is_search = kind == LIBRARY and is_lookup(last_name(node))
    kept = [k for k in node.keywords if k.arg != "timeout" and not (is_search and is_page_size(k.arg or ""))]
    return " ".join(map(step.dump, (node.func, *node.args, *kept)))
