"""Brings in a file of traces, or what is new in a Langfuse project."""

import base64
import os
import time
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiohttp
import anyio
from anyio import to_thread

from reharness.app import App
from reharness.core.hashing import digest
from reharness.core.tls import tls_context
from reharness.errors import ReharnessError
from reharness.harnesses.registry import stored_harness
from reharness.traces.ingest import Stored, catch_up, store_records
from reharness.traces.ratings import PassRule
from reharness.traces.readers.base import Unused
from reharness.traces.readers.files import read_batches
from reharness.traces.readers.langfuse import read_observation, read_score
from reharness.traces.readers.values import Problem, attempt

OVERLAP_SECONDS = 3600  # Langfuse shows an observation some minutes after it ends, and filters by its start
ATTEMPTS = 5


def import_file(app: App, harness: str, path: Path, stored: Stored, rules: Sequence[PassRule] = ()) -> None:
    """Store the traces of a file, and add the outcome to `stored`."""
    stored_harness(app, harness, "ingest")
    try:
        for batch in read_batches(path):
            stored.problems += [f"{path}, {record}" for record in batch if isinstance(record, Problem)]
            stored.unused.update(record.what for record in batch if isinstance(record, Unused))
            store_records(app, harness, [r for r in batch if not isinstance(r, Problem | Unused)], stored, rules)
    except ReharnessError as error:
        stored.problems.append(str(error))
    catch_up(app, harness, stored)


async def pull_langfuse(
    app: App, harness: str, url: str, keys: tuple[str, str], since: float | None, rules: Sequence[PassRule] = ()
) -> Stored:
    """Fetch observations, and the scores that have `rules`, from `since` or from the last pull that finished.

    `keys` are the project's public and secret key.
    """
    stored_harness(app, harness, "ingest")
    mark = app.home / "langfuse" / digest([harness, url.rstrip("/"), keys[0]])[:32]
    last = mark.stat().st_mtime - OVERLAP_SECONDS if mark.exists() else 0
    started, stored = time.time(), Stored()
    start = datetime.fromtimestamp(last if since is None else since, UTC).isoformat().replace("+00:00", "Z")
    query = {"fields": "core,basic,io,metadata,model,usage", "limit": "100", "fromStartTime": start}
    async for page in _pages(f"{url.rstrip('/')}/api/public/v2/observations", keys, query):
        spans = []
        for row in page:
            span = attempt(f"observation {row.get('id')!a:.40}", read_observation, row)
            if isinstance(span, Problem):
                stored.problems.append(str(span))
            # What is stored is never updated, so one that is still running is left for the next pull.
            elif row.get("endTime") or row["type"] == "EVENT" or span.start < started - OVERLAP_SECONDS:
                spans.append(span)
        await to_thread.run_sync(store_records, app, harness, spans, stored)
    if rules:
        query = {"fields": "subject", "limit": "100", "fromTimestamp": start}
        async for page in _pages(f"{url.rstrip('/')}/api/public/v3/scores", keys, query):
            scores = [attempt(f"score {row.get('id')!a:.40}", read_score, row) for row in page]
            stored.problems += [str(score) for score in scores if isinstance(score, Problem)]
            spans = [score for score in scores if score and not isinstance(score, Problem)]
            await to_thread.run_sync(store_records, app, harness, spans, stored, rules)
    catch_up(app, harness, stored)
    if since is None or since <= last or not mark.exists():  # a later start would leave a gap behind the mark
        mark.parent.mkdir(exist_ok=True)
        mark.touch()
        os.utime(mark, (started, started))
    return stored


async def _pages(url: str, keys: tuple[str, str], query: dict[str, str]) -> AsyncIterator[list[Any]]:
    headers = {"Authorization": "Basic " + base64.b64encode(":".join(keys).encode()).decode()}
    connector, timeout = aiohttp.TCPConnector(ssl=tls_context()), aiohttp.ClientTimeout(120)
    async with aiohttp.ClientSession(connector=connector, headers=headers, timeout=timeout, trust_env=True) as session:
        while True:
            page = await _get(session, url, query)
            yield page["data"]
            cursor = (page.get("meta") or {}).get("cursor")
            if not cursor or cursor == query.get("cursor"):  # a page may be empty and still have a next one
                return
            query["cursor"] = cursor


async def _get(session: aiohttp.ClientSession, url: str, query: dict[str, str]) -> Any:
    """Fetch one page. Langfuse limits the size of a response, so a page that fails shrinks `query` for good."""
    for attempt_number in range(1, ATTEMPTS + 1):
        try:
            async with session.get(url, params=query, allow_redirects=False) as response:
                status, wait = response.status, response.headers.get("Retry-After", "")
                if status == 200:
                    page = await response.json(content_type=None)
                    if isinstance(page, dict) and isinstance(page.get("data"), list):
                        return page
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ReharnessError(
                f"Cannot read {url} ({type(error).__name__}). Check the address, and pull again."
            ) from None
        if (status in (413, 422) or status >= 500) and query["limit"] != "1":
            query["limit"] = str(max(1, int(query["limit"]) // 4))
            if status < 500:
                continue
        if (status != 429 and status < 500) or attempt_number == ATTEMPTS:
            break
        await anyio.sleep(min(60, int(wait) if wait.isdecimal() else 2**attempt_number))
    advice = {
        401: "Check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, and that the address is their region's.",
        404: "This API needs Langfuse Cloud or version 4. From an older one, export JSON and run `reharness import`.",
    }.get(status, "What was stored is kept. Check the address, and pull again.")
    raise ReharnessError(f"{url} gave no data (HTTP {status}). {advice}")
