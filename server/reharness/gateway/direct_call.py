"""One model call for `Context.llm`: the gateway's screening, routes and retries, without its store."""

import asyncio
import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

from reharness.app import default_home
from reharness.core.manifest import Executor
from reharness.gateway.budget_manager import BudgetManager
from reharness.gateway.budget_store import Reservation, ReservationRequest
from reharness.gateway.call import Call
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.provider import Provider
from reharness.gateway.retrying import RetryingCall
from reharness_store.replay import Answer

_starting = threading.Lock()


class _NoBudget(BudgetManager):
    def __init__(self) -> None:
        pass

    async def admit(self, wanted: ReservationRequest) -> Reservation:
        return Reservation(wanted, 0, 0, None)

    def charge(self, reservation: Reservation, cost: float | None, answer: Answer | None = None) -> None:
        pass

    def release(self, reservation: Reservation) -> None:
        pass


def ask(folder: Path, executor: Executor, request: dict[str, Any]) -> str:
    with _starting:
        loop = _loop_of(os.getpid())  # a forked worker does not inherit the thread
    return asyncio.run_coroutine_threadsafe(_ask(folder, executor, request), loop).result()


@cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    """One for all calls, because litellm keeps its clients and queues on the loop that first used them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="reharness", daemon=True).start()
    return loop


async def _ask(folder: Path, executor: Executor, request: dict[str, Any]) -> str:
    provider = Provider(executor.routes.get(str(request.get("model")), executor), default_home(), folder)
    try:
        call = Call.prepare(provider, CHAT, request, executor.provider_tools)
        return str(call.step(*await RetryingCall(call, None, _NoBudget(), list).run()).output)
    finally:
        await provider.close()
