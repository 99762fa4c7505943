"""Stand-ins for guards, effects and recorded tools. They report and obey; the supervisor decides."""

from __future__ import annotations

import builtins
import contextvars
import functools
import importlib
import sys
from typing import Any, Callable

from . import channel
from .values import jsonable

Function = Callable[..., Any]
MAX_REPORTS = 100  # for a guard that no effect depends on, such as a filter over every document
_calls: dict[str, int] = {}
FRAMEWORK_CONTEXTS = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime")


class _Decision:
    """One call of a guard. A guard that wraps what it guards grants by reaching it, before it returns."""

    def __init__(self, name: str, arguments: Callable[[], dict[str, Any]]) -> None:
        self._name = name
        self.script = channel.require_job()["scripts"].get(name)
        _calls[name] = _calls.get(name, 0) + 1
        self._reported = _calls[name] > MAX_REPORTS and name not in channel.job["gating"]
        self._arguments = {} if self._reported else arguments()

    def __enter__(self) -> _Decision:
        self._token = _deciding.set((*_deciding.get(), self))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _deciding.reset(self._token)
        if error is not None:
            self.report(error=f"{type(error).__name__}: {error}"[:1000])

    def obey(self) -> Any:
        if "raises" in self.script:
            raise _exception(self.script["raises"], f"Denied by {self._name}")
        return self.script["value"]

    def returned(self, result: Any) -> Any:
        value = jsonable(result)
        self.report(result=value if result or not value else False)  # an object can be false and yet have fields
        return result

    def report(self, **fields: Any) -> None:
        if not self._reported:
            self._reported = True
            channel.ask("guard", name=self._name, arguments=self._arguments, **fields)


_deciding: contextvars.ContextVar[tuple[_Decision, ...]] = contextvars.ContextVar("deciding", default=())


def enter_guards() -> None:
    """Report that each guard around this call has granted, since an effect is about to be reached."""
    for decision in _deciding.get():
        decision.report(entered=True)


def instead(kind: str, name: str, arguments: dict[str, Any], keywords: str | None = None) -> Any:
    """Stand in for the whole body of an effect or a recorded tool. `keywords` names its `**` parameter."""
    if kind == "effect":
        enter_guards()
    acted = channel.ask(kind, name=name, arguments=_shown(arguments, keywords))
    if acted["error"] is None:
        return acted["result"]
    # The world's exception, as the nearest class that the agent's module knows by the same name.
    known = {**vars(builtins), **sys._getframe(1).f_globals}
    kinds = (known.get(name) for name in acted["raises"])
    raise _built(
        next((k for k in kinds if isinstance(k, type) and issubclass(k, Exception)), Exception), acted["error"]
    )


def stand_in(kind: str, name: str, function: Function) -> Function:
    import inspect

    def replace(*args: Any, **kwargs: Any) -> Any:
        return instead(kind, name, _by_name(function, args, kwargs))

    async def replace_async(*args: Any, **kwargs: Any) -> Any:
        return replace(*args, **kwargs)

    def guard(*args: Any, **kwargs: Any) -> Any:
        with _Decision(name, lambda: _by_name(function, args, kwargs)) as decision:
            return decision.returned(decision.obey() if decision.script else function(*args, **kwargs))

    async def guard_async(*args: Any, **kwargs: Any) -> Any:
        with _Decision(name, lambda: _by_name(function, args, kwargs)) as decision:
            return decision.returned(decision.obey() if decision.script else await function(*args, **kwargs))

    wrappers = (guard, guard_async) if kind == "guard" else (replace, replace_async)
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function))
    wrapper = functools.wraps(function)(wrappers[is_async])
    vars(wrapper)["_stands_in_for"] = name
    return wrapper


def _by_name(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    import inspect

    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in
        return {"args": jsonable(args), **jsonable(kwargs)}
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return _shown(
        bound.arguments, next((p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)
    )


def _shown(arguments: dict[str, Any], keywords: str | None) -> dict[str, Any]:
    named = {**arguments, **arguments.get(keywords or "", {})}
    return {
        name: jsonable(value)
        for name, value in named.items()
        if name not in ("self", "cls", keywords) and type(value).__name__ not in FRAMEWORK_CONTEXTS
    }


def _exception(name: str, message: str) -> BaseException:
    module, _, path = name.rpartition(":")
    kind: Any = functools.reduce(getattr, path.split("."), importlib.import_module(module) if module else builtins)
    return _built(kind, message)


def _built(kind: Any, message: str) -> BaseException:
    try:
        error: BaseException = kind(message)
    except TypeError:  # its constructor wants other arguments
        error = kind.__new__(kind, message)
    return error
