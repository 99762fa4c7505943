"""One model call for `Context.llm`: the gateway's screening, routes and retries, without its store."""

import os
import threading
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal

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
    """Admits every call, and records none."""

    def __init__(self) -> None:
        pass

    async def admit(self, wanted: ReservationRequest) -> Reservation:
        return Reservation(wanted, 0, 0, None)

    def charge(self, reservation: Reservation, cost: float | None, answer: Answer | None = None) -> None:
        pass

    def release(self, reservation: Reservation) -> None:
        pass


def ask(folder: Path, executor: Executor, request: dict[str, Any]) -> str:
    """Make one call from any thread, and return its text."""
    with _starting:
        portal = _portal_of(os.getpid())  # a forked worker does not inherit the thread
    return str(portal.call(_ask, folder, executor, request))


@cache
def _portal_of(pid: int) -> BlockingPortal:
    """Start the event loop of all calls: litellm keeps its clients and queues on the loop that first used them."""
    started: Future[BlockingPortal] = Future()

    async def serve() -> None:
        async with BlockingPortal() as portal:
            started.set_result(portal)
            await portal.sleep_until_stopped()

    threading.Thread(target=anyio.run, args=[serve], name="reharness", daemon=True).start()
    return started.result()


async def _ask(folder: Path, executor: Executor, request: dict[str, Any]) -> str:
    provider = Provider(executor.routes.get(str(request.get("model")), executor), default_home(), folder)
    try:
        call = Call.prepare(provider, CHAT, request, executor.allowed)
        return str(call.step(*await RetryingCall(call, None, _NoBudget(), list).run()).output)
    finally:
        await provider.close()
