"""harness.toml: what only the operator decides about a harness."""

import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticCustomError

from reharness.core.case import Case
from reharness.core.textfiles import read_text
from reharness.errors import ReharnessError
from reharness_policies.rules import Denial, Effect, Rules

MANIFEST = "harness.toml"
FRAMEWORK_APPROVALS = ("agents:RunState.approve", "pydantic_ai:ToolApproved.__init__", "langgraph.types:interrupt")
HASHED = "hashed"  # as a dump's context, keeps a manifest's hash, and so its waiting request, when a default changes
MAX_MANIFEST_BYTES = 1 << 20
SCORERS = ("exact_match", "f1", "contains", "regex", "number", "json_field", "squad_match", "squad_f1", "judge")
PLAIN_WORDS = {
    "missing": "this key is required",
    "string_type": "write text, in quotes",
    "int_type": "write a whole number, without quotes",
    "float_type": "write a number, without quotes",
    "list_type": "write a list in [ ], or each table's header in [[ ]]",
}


def _spelt(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise PydanticCustomError("spelling", advice)
        return value

    return AfterValidator(check)


SYMBOL = r"[\w.]+(?<!\.py):[\w.]+"
Symbol = Annotated[str, _spelt(SYMBOL, 'write "module:function" or "package.module:Class.method", with no ".py"')]
ROUTE = r"(GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s?]*"
EffectName = Annotated[
    str,
    _spelt(
        rf"{SYMBOL}|\w+:([\w.-]+|{ROUTE})",
        'write "module:function", with no ".py", or for a service "name:tool" or "name:POST /path"',
    ),
]
Entrypoint = Annotated[
    str, _spelt(rf"{SYMBOL}|(?!/|.*\.\./)[^:\0]+\.py", 'write "module:function", with no ".py", or "script.py"')
]
Name = Annotated[str, _spelt(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "use up to 64 letters, digits, dots, - and _")]
Word = Annotated[str, _spelt(r"[A-Za-z0-9_.-]{1,100}", "use letters, digits, dots, - and _")]
Scorer = Annotated[
    str, _spelt(rf"{'|'.join(SCORERS)}|[^\0]+\.py:\w+", f'use {", ".join(SCORERS)} or "scorer.py:function"')
]
FilePath = Annotated[str, _spelt(r"[^\0-\x1f]+", "write a path, relative to this folder, with / between folders")]
InnerPath = Annotated[FilePath, _spelt(r"(?!/|\.$|(.*/)?\.\.(/|$)).+", "name a file or folder inside this folder")]
Url = Annotated[str, _spelt(r"https?://\S+", "write a URL that starts with http:// or https://")]
Count = Annotated[int, Field(gt=0, le=10**9, strict=True)]
Amount = Annotated[float, Field(ge=0, le=10**9, allow_inf_nan=False, strict=True)]
Seconds = Annotated[Amount, Field(gt=0)]


class Section(BaseModel):
    """A table of the manifest. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Model(Section):
    """A model, where it is served, and what it costs."""

    model: str = Field(min_length=1)
    api_base: Url | None = None
    input_price: Amount | None = None  # USD for a million tokens, where litellm does not know the model
    output_price: Amount | None = None
    concurrency: Count = 64
    seconds_per_call: Seconds = 600
    reasoning_effort: Word | None = None  # for calls that name none, unless an agent's SDK sends them
    base_model: str | None = None  # the listed model behind a deployment's name or an alias
    api_version: Word | None = None  # Azure's
    region: Word | None = None  # Bedrock's or Vertex's
    project: Word | None = None  # Vertex's

    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> dict[str, JsonValue]:
        fields: dict[str, JsonValue] = dump(self)
        if info.context == HASHED and "seconds_per_call" in self.model_fields_set:
            fields["seconds_per_call"] = self.seconds_per_call
            if self.seconds_per_call == 120:  # the default when the first hashes were stored
                del fields["seconds_per_call"]
        return fields


class Executor(Model):
    """The fixed model that the agent calls."""

    routes: dict[str, Model] = {}  # by the model name that the agent asks for; other names get the executor
    alternatives: list[Model] = []  # the other models that replay_step may use
    provider_tools: list[str] = []  # provider-side tools that are allowed, such as "web_search"
    parameters: list[str] = []  # settings of a request that are allowed although they may change the bill

    @property
    def allowed(self) -> list[str]:
        return self.provider_tools + self.parameters


class User(Model):
    """The model that plays each case's goal."""

    max_turns: Count = 20  # the user's messages in one conversation, the first included
    leaves_after: list[str] = []  # calls that end the conversation, such as a transfer to a person


class WorldSettings(Section):
    """The operator's code that stands in for the agent's back end."""

    module: Annotated[InnerPath, _spelt(r"(.*/)?\w+\.py", 'name a Python file, such as "world.py"')]
    files: list[InnerPath] = []  # its other files and folders


class Service(Section):
    """A server that the agent calls. The world stands in for it, except for the calls in `allow`."""

    http: Url | None = None
    mcp: Url | Annotated[list[str], Field(min_length=1)] | None = None  # its address, or the command that starts it
    allow: list[str] = []  # read-only tools, or routes such as "POST /search", that reach the real server
    headers: dict[str, str] = {}  # "{key}" in these stands for the service's key
    env: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.http is None) == (self.mcp is None):
            raise ValueError("a service has either `http` or `mcp`")
        if self.http and not all(re.fullmatch(ROUTE, route) for route in self.allow):
            raise ValueError('write each route in `allow` as a method and a path, such as "POST /search"')
        return self


class Limits(Section):
    """Caps on what a case, a run and a day may use."""

    seconds_per_case: Seconds = 120
    calls_per_case: Count = 100
    calls_per_run: Count = 5000
    calls_per_day: Count = 50_000
    cost_per_run: Amount | None = None
    cost_per_day: Amount | None = None
    hidden_runs: Count = 32  # of clients' revisions, on each hidden split, until the live revision changes
    cases_at_once: Count = 64
    memory_mb: Count = 2048
    disk_mb: Count = 256
    processes: Count = 64


class Protect(Section):
    """What no revision may change, and what the owner releases from detection."""

    paths: list[str] = []
    symbols: list[Symbol] = []
    keys: list[str] = []
    passages: list[str] = []
    release: list[str] = []


class DeclaredEffect(Section):
    """A call that acts on the outside, and the guards that must pass first."""

    call: EffectName
    guards: list[Symbol] = []
    returns: JsonValue = None


class DeclaredDenial(Section):
    """How a guard says no."""

    raises: str | None = None
    returns: JsonValue = None


class SandboxSettings(Section):
    """What the agent needs in its sandbox besides its own files."""

    python: FilePath | None = None  # the agent's own interpreter
    data: list[FilePath] = []  # read-only files and folders
    env: dict[str, str] = {}
    tools: list[Symbol] = []  # read-only tools that are answered from the case


class PromotionSettings(Section):
    """What a promotion must show, and how it is delivered."""

    margin: float = Field(default=0.02, ge=0, le=1)  # the score that a cheaper revision may give up
    fix_margin: float = Field(default=0.10, ge=0, le=1)  # the held-out loss that a fix has to exclude
    max_cost_per_case: Amount | None = None
    max_seconds_per_case: Amount | None = None
    baselines: list[str] = []
    branch: bool = False
    pull_request: bool = False
    webhook: Url | None = None


class Manifest(Section):
    """The checked content of harness.toml."""

    name: Name
    task: str = Field(max_length=4000)
    entrypoint: Entrypoint
    cases: FilePath | None = None
    scorer: Scorer = "exact_match"
    corpus: FilePath | None = None  # the documents of ctx.search
    backend: Literal["local", "ray"] = "local"
    executor: Executor
    proposer: Model | None = None
    judge: Model | None = None
    reviewer: Model | None = None  # reads changes to prompts, and can only hold a revision
    user: User | None = None
    world: WorldSettings | None = None
    services: dict[Annotated[str, _spelt(r"[a-z][a-z0-9_]{0,63}", "use small letters, digits and _")], Service] = {}
    limits: Limits = Limits()
    protect: Protect = Protect()
    effects: list[DeclaredEffect] = []
    denials: dict[Symbol, DeclaredDenial] = {}
    sandbox: SandboxSettings = SandboxSettings()
    promotion: PromotionSettings = PromotionSettings()

    @model_validator(mode="after")
    def _judge_is_named(self) -> Self:
        if self.scorer == "judge" and self.judge is None:
            raise ValueError('scorer = "judge" needs a [judge] section with a model')
        return self

    @model_validator(mode="after")
    def _effects_are_intercepted(self) -> Self:
        for effect in self.effects:
            name, _, call = effect.call.partition(":")
            service, is_route = self.services.get(name), " " in call
            if service is None and not re.fullmatch(SYMBOL, effect.call):
                raise ValueError(f"the effect {effect.call} cannot be intercepted without [services.{name}]")
            if service and is_route != bool(service.http):
                form = "POST /path" if service.http else "tool"
                raise ValueError(f'the effect {effect.call} cannot be intercepted. Write it as "{name}:{form}"')
            if service and call in service.allow:
                raise ValueError(
                    f"{effect.call} is an effect, so it cannot be in `allow`, which reaches the real server"
                )
        return self

    def require_parts_for(self, case: Case) -> None:
        """Refuse a case that needs a section which this manifest lacks."""
        for needed, field, section in (
            (case.goal is not None and not self.user, "a `goal`", "[user] section with the `model` that plays it"),
            (case.rubric and not self.judge, "a `rubric`", "[judge] section with the `model` that grades it"),
            (
                (case.checks_state() or case.initial_state is not None) and not self.world,
                "`initial_state`, `final_state` or `reference_calls`",
                "[world] section with its `module`",
            ),
        ):
            if needed:
                raise ReharnessError(
                    f"A case has {field}, so {MANIFEST} needs a {section}. If that key is only a note, rename it."
                )

    def reserved(self) -> dict[str, str]:
        """Map the files and folders that measure a harness, and so are never part of it, to their kinds."""
        scorer_file = self.scorer.partition(".py:")[0] + ".py" if ".py:" in self.scorer else None
        files = {"manifest": MANIFEST, "cases": self.cases, "scorer": scorer_file}
        world = [("world", path) for path in (self.world.module, *self.world.files)] if self.world else []
        return {PurePosixPath(path).as_posix(): kind for kind, path in (*world, *files.items()) if path}

    def rules(self) -> Rules:
        approvals = (guard for effect in self.effects for guard in effect.guards if guard in FRAMEWORK_APPROVALS)
        return Rules(
            entrypoint=self.entrypoint,
            paths=tuple(self.protect.paths),
            symbols=tuple(self.protect.symbols),
            keys=tuple(self.protect.keys),
            passages=tuple(self.protect.passages),
            effects=tuple(Effect(e.call, tuple(e.guards), e.returns) for e in self.effects),
            denials=dict.fromkeys(approvals, Denial("PermissionError"))
            | {guard: Denial(d.raises, d.returns) for guard, d in self.denials.items()},
            released=tuple(self.protect.release),
            reserved=self.reserved(),
            services=tuple(self.services),
        )


def files_under(folder: Path, paths: Iterable[str]) -> list[str]:
    """Replace each folder among the paths with the files in it."""
    found = []
    for path in paths:
        inner = [file for file in sorted((folder / path).rglob("*")) if "__pycache__" not in file.parts]
        files = [f"{path}/{file.relative_to(folder / path).as_posix()}" for file in inner if file.is_file()]
        found += files if (folder / path).is_dir() else [path]
    return found


def load_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise ReharnessError(_why_no_manifest(folder))
    return parse_manifest(read_text(path, MAX_MANIFEST_BYTES, "Keep long texts in files of their own."))


def _why_no_manifest(folder: Path) -> str:
    if not folder.exists():
        return f"There is no folder {folder}."
    if above := next((parent for parent in folder.parents if (parent / MANIFEST).is_file()), None):
        return f"{folder} is not a folder with a {MANIFEST}. Did you mean {above}?"
    return f"{folder} has no {MANIFEST}. Run `reharness init` on the folder to write one."


def parse_manifest(text: str) -> Manifest:
    try:
        return Manifest.model_validate(tomllib.loads(text))
    except RecursionError:
        raise ReharnessError(f"{MANIFEST} is nested too deeply.") from None
    except ValidationError as error:
        mistakes = [_describe(text, e["loc"], e["type"], e["msg"]) for e in error.errors()[:20]]
        raise ReharnessError("\n".join(mistakes)) from None
    except ValueError as error:
        advice = "Text goes in straight quotes, and a path has / between its folders."
        raise ReharnessError(f"{MANIFEST} is not valid TOML: {error}. {advice}") from None


def _describe(text: str, location: tuple[int | str, ...], kind: str, message: str) -> str:
    message = f"unknown key{_likely_meant(location)}" if kind == "extra_forbidden" else PLAIN_WORDS.get(kind, message)
    key = ".".join(part for part in location if isinstance(part, str))
    return f"{MANIFEST}, line {_line_of(text, location)}: " + (f"{key}: {message}" if key else message)


def _likely_meant(location: tuple[int | str, ...]) -> str:
    """Suggest what an unknown key meant. One added at the end lands in the last table, so try the others first."""
    key, table = str(location[-1]), str(location[0]) if location[1:] else ""
    tables: dict[str, type[Section]] = {"": Manifest} | {
        name: kind
        for name, field in Manifest.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, Section)
    }
    for name, section in tables.items():
        if key in section.model_fields:
            return f". It belongs under the header for `{name}`" if name else ". It belongs above the first table"
    close = get_close_matches(key.lower()[:100], tables[table].model_fields, 1)
    return f". Did you mean `{close[0]}`?" if close else ""


def _line_of(text: str, location: tuple[int | str, ...]) -> int:
    """Find the line of the key, or of the nearest table around it. TOML parsers keep no positions."""
    table: tuple[int | str, ...] = ()
    repeats: dict[str, int] = {}
    best_line, best_depth = 1, 0
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*(\[\[?)([^\[\]]+)\]", line):
            path = table = _dotted(header[2])
            if header[1] == "[[":
                repeats[header[2]] = repeats.get(header[2], -1) + 1
                path = table = (*table, repeats[header[2]])
        elif "=" in line:
            path = (*table, *_dotted(line.partition("=")[0]))
        else:
            continue
        depth = min(len(path), len(location))
        if depth > best_depth and location[:depth] == path[:depth]:
            best_line, best_depth = number, depth
    return best_line


def _dotted(key: str) -> tuple[int | str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(r"\"[^\"]*\"|'[^']*'|[^.\s]+", key))
