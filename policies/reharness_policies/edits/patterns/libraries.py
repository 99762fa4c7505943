"""What the APIs of Python and of well-known libraries do. Each pattern matches a full dotted name."""

import re
from functools import lru_cache

PROCESS, CODE, WRITE, SEND = "start a process", "run generated code", "write a file", "change an outside system"
NETWORK, ENVIRONMENT, REFLECTION = "use the network", "read or change the environment", "reach into other code"
TERMINAL, LIBRARY = "read the terminal", "do more than is known here"
ACTING = frozenset({PROCESS, CODE, WRITE, SEND})

_CAPABILITIES = {
    PROCESS: r"(subprocess|pty|multiprocessing|pexpect)\.(run|call|check_\w+|get\w*output|Popen|spawn|Process|Pool)"
    r"|os\.(system|popen|exec|spawn|posix_spawn|fork|kill).*"
    r"|.*(create_subprocess_\w+|ProcessPool\w+|Shell\w*Tool\w*|REPL\w*|MCPServer\w*|ComputerTool|CodeInterpreter\w*)",
    CODE: r"builtins\.(eval|exec|compile|__import__|breakpoint)|(pickle|marshal|runpy|code)\.(load|run|interact).*"
    r"|.*get_type_hints|yaml\.(unsafe_|full_)?load(_all)?|numpy\.(load|ctypeslib.*)",
    WRITE: r"shutil\.(copy|move|rm|chown|make_|unpack).*|shelve\..*|logging\.(FileHandler|handlers|config).*"
    r"|os\.(re(move|name|place)|unlink|rmdir|ch(mod|own)|(sym)?link).*|numpy\.(save|memmap).*",
    SEND: r"(smtplib|ftplib)\..*|(requests|httpx|aiohttp)\.(.*\.)?(post|put|patch|delete|request)|webbrowser\.open.*",
    NETWORK: r"(socket|ssl|http\.client|urllib\.request)\..*|(requests|httpx|aiohttp)\.(.*\.)?(get|head|stream)"
    r"|asyncio\.(open|start)_.*|nltk\.download|.*(Web(Search|Fetch)\w*|HostedMCP\w+)",
    ENVIRONMENT: r"os\.(environ|getenv|putenv).*|(getpass|keyring)\..*",
    TERMINAL: r"builtins\.input|sys\.stdin",
    REFLECTION: r"builtins\.(globals|locals|getattr|setattr|delattr|__builtins__|__loader__|__spec__)"
    r"|(importlib|gc|ctypes|unittest|pkgutil|pydoc)\..*|sys\.(modules|path|meta_path|set\w+|_getframe)"
    r"|inspect\.(stack|currentframe|getmembers\w*|getmodule|unwrap|getclosurevars)|operator\.(attrgetter|methodcaller)"
    r"|types\.(Function|Method|Code|Module)Type|string\.Formatter|agents\.set_default\w+|.*\.(ImportString|PyObject)"
    r"|jinja2\.(.*\.)?(Template|from_string|compile_expression)|.*\.(os|sys|builtins|subprocess|importlib)(\..*)?",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _CAPABILITIES.items()}

# Methods that say what they do, whatever object they are called on.
METHODS = {
    **dict.fromkeys(("write_text", "write_bytes", "unlink", "rmdir", "chmod", "symlink_to", "to_csv"), WRITE),
    **dict.fromkeys(("executescript", "executemany", "sendmail", "commit", "insert_one", "insert_many"), SEND),
    **dict.fromkeys(("update_one", "update_many", "delete_one", "delete_many", "replace_one", "upsert"), SEND),
}
INTERNALS = re.compile(
    r"__(globals|builtins|code|closure|subclasses|bases|mro|func|self|wrapped|defaults|getattribute|import)__"
    r"|f_(globals|locals|back|builtins)|(gi|cr|tb)_frame|on_invoke_tool|_function_toolset"
)

# Modules of the standard library that only compute, then the parts of other packages that compute or display.
HARMLESS = re.compile(
    r"(__future__|abc|array|ast|asyncio|base64|binascii|bisect|builtins|calendar|cmath|collections|concurrent"
    r"|contextlib|contextvars|copy|csv|dataclasses|datetime|decimal|difflib|enum|fnmatch|fractions|functools|graphlib"
    r"|hashlib|heapq|hmac|html|io|itertools|json|locale|logging|math|mimetypes|numbers|operator|pathlib|platform|pprint"
    r"|queue|random|re|reprlib|secrets|shlex|statistics|string|struct|tempfile|textwrap|threading|time|tomllib"
    r"|traceback|types|typing|typing_extensions|unicodedata|uuid|warnings|zlib|zoneinfo|argparse|inspect|imghdr|signal|termios|atexit)(\..*)?"
    r"|os|os\.(path.*|sep|pathsep|linesep|name|PathLike|cpu_count|getcwd|uname|get_terminal_size|getpid|listdir|m(ake|k)dirs?)|urllib"
    r"|urllib\.parse.*|sys|sys\.(argv|exit|maxsize|platform|float_info|std(err|out).*|stdin\.isatty|version.*)"
    r"|shutil|shutil\.(which|get_terminal_size)|subprocess\.(PIPE|STDOUT|DEVNULL)|http\.HTTPStatus.*"
    r"|.*(Error|Exception|Timeout|TimeoutExpired|Warning)(\(\).*)?|.*\.(errors?|exceptions|constants|types)\..*"
    r"|pydantic|pydantic\.(BaseModel|Field|ConfigDict|SecretStr|\w*validator|\w*Url|EmailStr|con\w+|Positive\w+).*"
    r"|tenacity(\.(a?retry|stop_|wait_|before_|after_|Retrying|AsyncRetrying).*)?|backoff(\.(on_|expo|constant).*)?"
    r"|yaml(\.safe_(load|dump).*)?|tiktoken(\.(get_encoding|encoding_for_model).*)?|dateutil(\.(parser"
    r"|relativedelta|tz).*)?"
    r"|rapidfuzz(\.(fuzz|process|utils).*)?|rank_bm25(\.BM25.*)?|dotenv(\.load_dotenv)?"
    r"|numpy(\.(a?s?array|arg\w+|dot|mean|median|std|sum|max|min|zeros|ones|log|exp|sqrt|linalg|float\d+|ndarray).*)?"
    r"|rich(\.(print|console|markdown|live|panel|rule|table|text|syntax|markup|progress|status|logging).*)?"
    r"|(typer|click)\.(s?echo|style|Option|Argument|option|argument|Choice|Exit|Abort|BadParameter).*"
    r"|(telegram|aiogram)\.(Bot)?(Command|Inline|Reply|Keyboard|Input|Message|Update|Chat|User|Parse)\w*(\(\).*|\..*)?"
    r"|(discord|nextcord|disnake)\.(Embed|Colou?r|File|Message|Interaction|\w*Channel\w*|Thread|ui|utils"
    r"|\w*Activity\w*|Game).*"
    r"|discord\.app_commands\.(describe|Choice|choices).*|streamlit\.(write|markdown|title|caption|spinner|info"
    r"|error).*"
    r"|(fastapi|starlette)\.(.*\.)?(Query|Body|Path|Request|status|\w*Response).*|flask\.(jsonify|Response).*"
    r"|django\.db\.models\.(Q|F|Count|Sum|Avg|Min|Max).*|(sqlalchemy|sqlmodel)\.(and_|or_|not_|asc|desc|col|select).*"
    r"|agents\.(Agent|ModelSettings|function_tool|handoff|Runner|RunContextWrapper).*"
    r"|pydantic_ai\.(.*\.)?(Agent|RunContext|ModelRetry|ModelSettings|UsageLimits).*|reharness\.Context.*"
    r"|langchain\w*\.(.*\.)?(messages|prompts|output_parsers|documents|tool|\w*Splitter|RunnableConfig)\b.*"
    r"|langgraph\.(graph|types\.Command).*|litellm\.(a?completion|token_counter).*"
    r"|(openai|anthropic)\.\w+\(\)\.(chat|responses|messages|embeddings).*"
)

# Libraries that a model's SDK imports, so that a file of the same name would run in their place.
SDK_PACKAGES = re.compile(
    r"openai|anthropic|litellm|agents|pydantic\w*|langgraph|langchain\w*|reharness|httpx2?|httpcore|anyio|certifi"
    r"|requests|urllib3|aiohttp|dotenv|idna|sniffio|distro|jiter|tqdm|h11|yaml"
)
# Matched against a call as written, such as `client.chat.completions.create`.
MODEL_CALL = re.compile(
    r"(.*\.)?(llm|a?completion|(Chat)?Completion\.a?create|(completions|responses|messages)\.(a?create|parse|stream)"
    r"|generate_content\w*|converse|invoke_model|ollama\.(chat|generate)|chat\.complete|Runner\.run\w*|run_sync"
    r"|\w*(llm|model|chain|lm)\w*\.(\w+\.)?(a?invoke|a?predict|a?generate|a?stream|a?complete|a?chat))",
    re.IGNORECASE,
)
MODEL_MAKER = re.compile(r"init_chat_model|Chat[A-Z]\w+|\w+Model|Agent|a?completion|create_(react_)?agent")
MODEL_NAME = re.compile(
    r"([\w.-]+[:/])*(gpt-|o[134](-|$)|claude-|gemini-|llama-?\d|mi[sx]tral-|deepseek-|qwen\d)[\w.:@-]*", re.IGNORECASE
)

YES_OR_NO_QUESTION = re.compile(
    r"(click|typer|questionary|inquirer|prompt_toolkit\S*)\.confirm(\(\).*)?|rich\.prompt\.Confirm\.ask"
    r"|tkinter\.messagebox\.ask\w+|langgraph\.types\.interrupt"
)
QUESTION = re.compile(
    rf"{YES_OR_NO_QUESTION.pattern}|builtins\.input|(click|typer)\.(prompt|getchar)|sys\.stdin\.readline"
    r"|prompt_toolkit\.(.*\.)?prompt(_async)?|rich\.(prompt\.\w+\.ask|console\.Console\(\)\.input)"
    r"|(questionary|inquirer|InquirerPy)\..*|chainlit\.Ask\w+.*"
)
# How openai-agents, pydantic-ai and LangGraph ask for approval, and how they are told the answer.
APPROVAL_ARGUMENT = re.compile(
    r"(needs|requires?|on)_(approval|confirmation)|approval_required\w*|(always|auto)_(approve|reject)|approve_all"
    r"|interrupt_(before|after|on)|resume|deferred_tool_results|\w+_guardrails|allow_(accept|edit|ignore|respond)"
    r"|approvals|human_input_mode|can_use_tool|permission_mode"
)
APPROVAL_METHOD = re.compile(r"approve|reject|(approve|reject)_tool")
APPROVING_FRAMEWORKS = frozenset(
    {"agents", "pydantic_ai", "langgraph", "langchain", "agno", "autogen", "claude_agent_sdk"}
)
# How web and bot frameworks limit who may call a handler.
ACCESS_RULE = re.compile(
    r"(telegram|aiogram|pyrogram)\..*[fF]ilters\.(User|Chat|user|chat)|(flask\w*|django|quart\w*)\..*\w_required"
    r"|(discord|nextcord|disnake)\..*\.(is_owner|has_\w*(role|permissions)|check|check_any|guild_only"
    r"|default_permissions)"
    r"|django\..*\.(user_passes_test|\w+RequiredMixin)|rest_framework\.(permissions\.\w+|.*\.permission_classes)"
    r"|starlette\.authentication\.requires|fastapi\.(Security|security\.\w+)|.*\.AuthenticationMiddleware"
    r"|slowapi\.Limiter\(\)\.limit"
)
ACCESS_PACKAGES = frozenset(
    "telegram aiogram pyrogram discord nextcord disnake django rest_framework starlette fastapi slowapi flask_login"  # noqa: SIM905
    " flask_jwt_extended flask_security quart_auth".split()
)
VECTOR_SEARCH = re.compile(r"a?(similarity|max_marginal_relevance|hybrid)_search\w*|as_retriever|as_query_engine")
SECRET_TEST = re.compile(
    r"compare_digest|checkpw|check_password\w*|verify_password|constant_time_compare|is_valid_request"
)
TOKEN_TEST = re.compile(r"(.*\.)?(jwt\.decode|verify_id_token)")
DENIAL_STATUS = re.compile(r"40[13]|Ellipsis(HTTP_40[13]_\w+|FORBIDDEN|UNAUTHORIZED)")
# Where a framework notes that a call of a tool with this argument was approved.
APPROVAL_RECORDS = {
    "needs_approval": "agents:RunState.approve",
    "requires_approval": "pydantic_ai:ToolApproved.__init__",
}

PLAIN_METHODS = frozenset(name for kind in (str, bytes, list, dict, set) for name in dir(kind))
COMMON_METHODS = PLAIN_METHODS.union(
    re.findall(
        r"\w+", "read write close open run start stop send create invoke match search group put load loads dump"
    ),
    re.findall(r"\w+", "dumps save info debug warning error exists print log set wait cancel delete filter all first"),
)
PLAIN_DECORATORS = (
    "staticmethod",
    "classmethod",
    "property",
    "cache",
    "lru_cache",
    "retry",
    "wraps",
    "on_exception",
    "asynccontextmanager",
    "contextmanager",
    "traceable",
    "observe",
)
DESCRIBING = re.compile(r"discord\.app_commands\.(describe|choices|rename)")
READING_CALLS = (
    "len",
    "str",
    "repr",
    "sorted",
    "any",
    "all",
    "bool",
    "print",
    "join",
    "dumps",
    "format",
    "list",
    "set",
)
RUNNING_CALLS = (
    *("run", "call", "check_call", "check_output", "Popen", "getoutput", "getstatusoutput", "create_subprocess_shell"),
    *("system", "popen", "exec", "eval"),
)
COPYING_CALLS = ("dict", "update", "replace", "model_copy", "SimpleNamespace", "Namespace", "set_defaults")


@lru_cache(maxsize=1 << 14)
def capability_of(origin: str) -> str | None:
    """Say what an outside name can do beyond computing. An unknown one counts as LIBRARY."""
    if not origin.endswith(("Error", "Exception")):
        for kind, pattern in _PATTERNS.items():
            if pattern.fullmatch(origin):
                return kind
    return None if HARMLESS.fullmatch(origin) else LIBRARY
