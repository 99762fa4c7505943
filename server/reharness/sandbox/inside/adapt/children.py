"""Runs a child process that is the revision's own Python, or a declared MCP server, as a fork of the case.

A new interpreter would load the revision without its stand-ins, so an effect there would run unseen. One that is
started all the same, as by a shell script, ends the case: see `tripwire.py`, outside.
"""

from __future__ import annotations

import builtins
import contextlib
import contextvars
import functools
import gc
import importlib.util
import os
import re
import signal
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Callable

from .. import channel
from ..conversation import as_main
from . import overlay, services, sockets

MAX_DESCRIPTORS = 1024
PLAIN_FLAGS = ("-u", "-B", "-s", "-E", "-O", "-q")
PLAIN_SHELL = re.compile(r"(\S*/)?(ba|da|z)?sh -l?c [\w./][\w./=: -]*")
UNSEEN = (
    "A new Python interpreter loaded a module of the agent's that holds an effect, which would run there unseen. "
    "Start it as `python FILE` or `python -m MODULE`, with no script or other program between."
)
_input = builtins.input


def install() -> None:
    signal.signal(signal.SIGURG, lambda *_: channel.finish(error=UNSEEN))


def adapt(module: ModuleType) -> None:
    if module.__name__ == "subprocess":
        module.Popen.__init__ = _forking(module.Popen.__init__)


def _forking(start: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(start)
    def init(process: Any, args: Any, *more: Any, **options: Any) -> None:
        command = [os.fsdecode(word) for word in (args if isinstance(args, (list, tuple)) else [args])]
        command = ["sh", "-c", *command] if options.get("shell") else command
        if command and (main := _main_of(command, os.fsdecode(options.get("cwd") or "."))):
            channel.require_job()
            # It runs once the pipes are in place, and never returns to start the program.
            options["preexec_fn"] = functools.partial(_become, main, options.get("env"))
        start(process, args, *more, **options)

    return init


def _main_of(command: list[str], folder: str) -> Callable[[], None] | None:
    if service := services.started_by(command):
        return functools.partial(_relay, service)
    if len(command) == 3 and PLAIN_SHELL.fullmatch(" ".join(command)):
        return _main_of(command[2].removeprefix("exec ").split() or ["exec"], folder)
    if os.path.basename(command[0]) == "uv" and command[1:2] == ["run"]:
        command = command[2:] if _is_python(command[2:]) else ["python", *command[2:]]
    if not _is_python(command):
        return None
    arguments = command[1:]
    while arguments[:1] and arguments[0] in PLAIN_FLAGS:
        arguments.pop(0)
    if arguments[:1] == ["-m"] and arguments[1:]:
        spec = importlib.util.find_spec(arguments[1].partition(".")[0])
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return functools.partial(_run_module, arguments[1:]) if any(map(_is_own, places)) else None
    script = _real_path(os.path.join(folder, arguments[0])) if arguments else None
    return functools.partial(_run_script, [script, *arguments[1:]]) if script and _is_own(script) else None


def _real_path(path: str) -> str:
    """Follow the links from a case's folder to the revision, which the overlay hides from `os.path.realpath`."""
    place = ""
    for name in os.path.abspath(path).split("/")[1:]:
        place += f"/{name}"
        with contextlib.suppress(OSError):
            place = os.path.normpath(os.path.join(os.path.dirname(place), os.readlink(place)))
    return place


def _is_python(command: list[str]) -> bool:
    return bool(command and re.fullmatch(r"python[\d.]*", os.path.basename(command[0])))


def _is_own(path: str | None) -> bool:
    return path is not None and path.startswith(overlay.tree + "/")


def _become(main: Callable[[], None], env: dict[str, str] | None) -> None:
    status = 1
    try:
        _start_afresh(env)
        contextvars.Context().run(main)
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        with contextlib.suppress(BaseException):
            vars(sys.modules["threading"])["_shutdown"]()  # waits for the other threads, as an interpreter does
            sys.stdout.flush()
        os._exit(status)


def _start_afresh(env: dict[str, str] | None) -> None:
    """Drop what a new interpreter would not have. Descriptors keep their numbers, which old objects may yet close."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3, MAX_DESCRIPTORS):
        if descriptor not in (nothing, channel.control_socket()):
            with contextlib.suppress(OSError):
                os.fstat(descriptor)
                os.dup2(nothing, descriptor)
    streams = {"stdin": open(0), "stdout": open(1, "w"), "stderr": open(2, "w", buffering=1)}  # noqa: SIM115
    vars(sys).update(streams, **{f"__{name}__": stream for name, stream in streams.items()})
    vars(builtins)["input"] = _input
    if env is not None:
        given = dict(env)
        os.environ.clear()
        os.environ.update(given)
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and _is_own(vars(module).get("__file__")):
            del sys.modules[name]
    gc.freeze()
    gc.enable()


def _run_script(arguments: list[str]) -> None:
    sys.argv[:] = arguments
    sys.path.insert(0, os.path.dirname(arguments[0]))
    code = SourceFileLoader("__main__", arguments[0]).get_code("__main__")
    assert code
    as_main(code, None)()


def _run_module(arguments: list[str]) -> None:
    import runpy

    sys.argv[:] = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


def _relay(service: str) -> None:
    """Carry each line of MCP on stdio to the supervisor, as MCP on HTTP."""
    for line in sys.stdin.buffer:
        connection = channel.send_http("POST", f"/services/{service}/".encode(), b"", line, sockets.open_connection)
        if reply := channel.receive_http(connection)[2]:
            sys.stdout.buffer.write(reply + b"\n")
            sys.stdout.flush()
