"""What a sandbox back end is given, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pydantic import JsonValue

from reharness.core.case import ToolAnswer
from reharness.core.manifest import Limits
from reharness.core.trace import Step
from reharness_policies.rules import Effect, Guard, Tree

VERSION_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
SERVICES = "/services/"  # starts the path of a call of a service, which ends with "#" and its content type


@dataclass(frozen=True)
class Program:
    """A revision, ready to run."""

    tree: Tree
    entrypoint: str
    limits: Limits = field(default_factory=Limits)
    python: Path | None = None  # ours when None
    data: dict[str, Path] = field(default_factory=dict)  # the manifest's path -> where it really is
    hidden: tuple[Path, ...] = ()  # must stay unreadable even inside a granted folder, or the sandbox refuses to start
    env: dict[str, str] = field(default_factory=dict)
    guards: tuple[Guard, ...] = ()
    effects: tuple[Effect, ...] = ()
    tools: tuple[str, ...] = ()
    folder: Path | None = None  # the live harness: unreadable, and an editable install of it leads to `tree` instead
    has_world: bool = False  # effects and tools are offered to the host first
    services: dict[str, str | list[str]] = field(default_factory=dict)  # by name, each one's address or command


@dataclass(frozen=True)
class Job:
    """A case without its expected answer."""

    input: JsonValue
    turns: list[JsonValue] = field(default_factory=list)
    guards: dict[str, JsonValue] = field(default_factory=dict)
    tools: list[ToolAnswer] = field(default_factory=list)
    repeat: int = 0  # with `input`, it seeds the agent's random numbers
    now: int | None = None  # the Unix time at which the agent's clock starts, or None for the real one
    has_user: bool = False  # the host has turns of its own, after `turns`


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str
    body: bytes  # a stream arrives whole, as server-sent events


@dataclass(frozen=True)
class Acted:
    """What came of an effect or a tool."""

    result: JsonValue = None
    error: str | None = None  # the back end refused
    raises: tuple[str, ...] = ()  # the names of that exception's class and its bases


class CallRefused(Exception):
    """The agent's request was wrong or past its limit. It is raised inside the case, which may catch it."""


class Host(Protocol):
    """The outside as one case sees it. Any exception but `CallRefused` ends the case and leaves `Sandbox.run`."""

    async def http(self, method: str, path: str, body: bytes) -> Reply:
        """Answer a request. Of its headers only `VERSION_HEADERS` count, and a model call has them in its query."""

    async def llm(self, messages: list[JsonValue], options: dict[str, JsonValue]) -> str: ...

    async def search(self, query: str, k: int) -> list[str]: ...

    async def next_turn(self, said: JsonValue) -> list[JsonValue]:
        """Return the simulated user's answer, or nothing once that user has left."""

    async def act(self, name: str, arguments: dict[str, JsonValue]) -> Acted | None:
        """Run an effect or a tool in the world, if the world has it."""

    def record(self, step: Step) -> None:
        """Add a step that the sandbox itself saw: a guard, an effect, a tool, `ctx.python` or a customer's turn."""

    def paused_seconds(self) -> float:
        """Tell how long the case's clock has been stopped so far, a wait still under way included."""


@dataclass(frozen=True)
class Outcome:
    output: JsonValue = None
    error: str | None = None  # set for a time-out too
    timed_out: bool = False
    seconds: float = 0  # on the case's clock


class Sandbox(Protocol):
    """Runs the cases of one program."""

    async def run(self, job: Job, host: Host) -> Outcome:
        """Run one case in a fresh process. Safe to call many times at once; cancelling it ends the process tree."""
