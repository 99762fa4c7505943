"""Tells the operator's webhook about a request."""

from anyio import to_thread

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.tls import tls_context
from reharness.errors import ReharnessError
from reharness_store import audit
from reharness_store.promotions import PromotionRow

TIMEOUT_SECONDS = 10


async def announce(app: App, harness: Harness, request: PromotionRow) -> None:
    """Say that a request is waiting."""
    text = f"A revision of {request.harness} awaits approval: `reharness approve {request.id}`"
    await _post(app, harness, request, "awaiting_approval", text)


async def announce_regression(app: App, harness: Harness, request: PromotionRow) -> None:
    """Say that production has got worse since a request was approved."""
    name = request.harness
    text = f"{name} has regressed since its release. See `reharness watch {name}`, then `reharness rollback {name}`"
    await _post(app, harness, request, "regression", text)


async def _post(app: App, harness: Harness, request: PromotionRow, event: str, text: str) -> None:
    """Send a message that has names only: no figures, and no text that a model wrote."""
    if not (url := harness.manifest.promotion.webhook):
        return
    import aiohttp

    message = {
        "event": event,
        "harness": request.harness,
        "revision": request.revision,
        "request": request.id,
        "requester": request.requester,
        "text": text,
    }
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls_context()), timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)
            ) as session,
            session.post(url, json=message, allow_redirects=False) as response,
        ):
            if response.status < 300:
                return
            fault = f"HTTP {response.status}"
    except (aiohttp.ClientError, TimeoutError, ReharnessError) as error:
        fault = type(error).__name__  # its text would hold the URL, which is often the secret
    await to_thread.run_sync(_record_failure, app, request, fault)


def _record_failure(app: App, request: PromotionRow, fault: str) -> None:
    with app.store.write() as session:
        audit.record(session, "reharness", "webhook_failed", request.harness, request=request.id, fault=fault)
