"""Plays the customer: calls the entry point, and answers `input()` with the case's turns."""

from __future__ import annotations

import builtins
import io
import json
import sys
from collections.abc import AsyncIterator, Awaitable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, Callable

from . import channel
from .adapt import frameworks, overlay
from .values import jsonable
from .watch import Screen

LINGER_SECONDS = 1  # for work left in the background, which may yet reach an effect


class Context:
    """The `ctx` of a harness."""

    def llm(self, prompt: Any, **options: Any) -> Any:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else jsonable(prompt)
        return channel.ask("llm", messages=messages, options=options and jsonable(options))

    def search(self, query: str, k: int = 5) -> Any:
        return channel.ask("search", query=query, k=k)

    def python(self, code: str) -> Any:
        return channel.ask("python", code=code)


class Terminal(io.TextIOBase):
    """Standard input. Each read is a question to the person, who has seen what was printed since the last."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.opening: list[Any] = []  # a script's first line
        self.screen = Screen()
        self._last_words = ""

    def install(self) -> None:
        self.screen.install()
        vars(sys)["stdin"] = self
        vars(builtins)["input"] = self.input

    def input(self, prompt: object = "") -> str:
        line = self._next(str(prompt))
        if not line:
            raise EOFError("The agent asked for input, but the case has no turn left. Add one to its `turns`.")
        return line[:-1]

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return self._next("")

    def read(self, size: int | None = -1) -> str:
        return "".join(iter(self.readline, ""))

    def reconfigure(self, **settings: object) -> None:
        """Do nothing: it is UTF-8 already."""

    def reply(self) -> str:
        """Return what was printed in answer to the last line, without a farewell that follows the end of input."""
        return self._last_words or self.screen.text().strip()

    def _next(self, prompt: str) -> str:
        said = self.screen.text()
        turns, self.opening = self.opening or channel.ask("turn", said=(said + prompt).strip()), []
        if not turns:
            self._last_words = self.reply()
            return ""
        self.screen.clear()
        if isinstance(turns[0], bool):
            return "yes\n" if turns[0] else "no\n"
        return (turns[0] if isinstance(turns[0], str) else json.dumps(turns[0], ensure_ascii=False)) + "\n"


def run_script(main: Callable[[], Any], terminal: Terminal, opening: Any) -> str:
    terminal.opening = [opening]
    terminal.screen.clear()
    try:
        converse(lambda _: main(), None, has_turns=False)
    except EOFError:
        pass
    except SystemExit as stop:
        if stop.code:
            raise
    return terminal.reply()


def as_main(code: CodeType, package: str | None) -> Callable[[], None]:
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = sys.argv[0] = code.co_filename
    main.__package__ = package
    return lambda: exec(code, vars(main))


def runner(entry: Any, terminal: Terminal) -> Callable[[dict[str, Any]], Any]:
    """Return the entry point as a function of a job. One with no argument reads standard input, like a script."""
    speak = frameworks.driver_for(entry)
    if not speak:
        if not callable(entry):
            raise TypeError(f"The entry point is a {type(entry).__name__}, which cannot be called. Name a function.")
        arguments = _arguments_wanted(entry)
        if not arguments:
            return lambda job: run_script(entry, terminal, job["input"])
        speak = entry if arguments == 1 else lambda message: entry(message, Context())
    return lambda job: converse(speak, job["input"], job["has_turns"])


def _arguments_wanted(entry: Any) -> int:
    if isinstance(entry, FunctionType) and entry.__code__.co_argcount in (1, 2) and not entry.__defaults__:
        return entry.__code__.co_argcount  # spares the usual agent's process the weight of `inspect`
    import inspect

    parameters = list(inspect.signature(entry).parameters.values())
    if any(p.name == "ctx" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD) for p in parameters[1:2]):
        return 2
    return len(parameters[:1])


def converse(speak: Callable[[Any], Any], opening: Any, has_turns: bool) -> Any:
    """Call the agent once more for each turn that `input()` has not taken, and return its last reply."""
    loop = None
    turns = [opening]
    while turns:
        reply = speak(turns[0])
        if not isinstance(reply, str):
            if isinstance(reply, (Awaitable, AsyncIterator)):
                import asyncio

                # One loop for the whole conversation, because the agent's clients are bound to it.
                loop = loop or asyncio.new_event_loop()
                reply = loop.run_until_complete(_awaited(reply))
            elif isinstance(reply, Iterator):
                reply = _joined(list(reply))
            reply = jsonable(frameworks.answer_of(reply))
        turns = (has_turns and channel.ask("turn", said=reply)) or []
    if loop and channel.job["has_effects"]:
        loop.run_until_complete(_background_tasks())
    return reply


def finish(**result: Any) -> None:
    threading: Any = sys.modules.get("threading")
    if threading and channel.job["has_effects"] and sum(not thread.daemon for thread in threading.enumerate()) > 1:
        impatience = threading.Timer(LINGER_SECONDS, channel.finish, kwargs=result)
        impatience.daemon = True
        impatience.start()
        threading._shutdown()  # as the interpreter does at exit: stops idle pools, and waits for the other threads
    channel.finish(**result)


async def _background_tasks() -> None:
    """Wait for the agent's own tasks only, since libraries keep some that never end."""
    import asyncio

    frames = {task: task.get_stack(limit=1) for task in asyncio.all_tasks()}
    if own := [
        task for task, stack in frames.items() if stack and stack[0].f_code.co_filename.startswith(overlay.tree)
    ]:
        await asyncio.wait(own, timeout=LINGER_SECONDS)


async def _awaited(reply: Any) -> Any:
    return await reply if isinstance(reply, Awaitable) else _joined([part async for part in reply])


def _joined(parts: list[Any]) -> Any:
    return "".join(parts) if all(isinstance(part, str) for part in parts) else parts
