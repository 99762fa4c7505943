"""Sends exchanges that others recorded with hosted providers through the gateway, and counts what it changes.

    python -m benchmarks.recorded_exchanges FOLDER

FOLDER holds VCR cassettes, such as a clone of pydantic/pydantic-ai. A stub on loopback gives each recorded reply. Of a
streamed exchange only the request is compared, since the gateway asks for a whole reply.

Cassettes of 100 kB or more are left out, and nothing is allowed in the manifest. They exercise a library's features, so
refusals are more common than for agents.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import yaml
from aiohttp import web

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Executor, Manifest, Model
from reharness.core.vendors import VENDORS
from reharness.errors import RunInterrupted
from reharness.gateway.gateway import open_gateway
from reharness.gateway.keys import store_key
from reharness.gateway.wire import Wire
from reharness.sandbox.contract import VERSION_HEADERS
from tests.support.differential import comparable, listening, without

MAX_BYTES = 100_000  # larger cassettes hold images and videos
BY_HOST = {urlsplit(vendor.base).hostname: vendor for vendor in VENDORS.values() if "https" in str(vendor.base)}
ON_PURPOSE = {
    "refused: provider-side tool": "provider-side tool",
    "refused: content by URL or id": "by URL or id",
    "refused: setting, or state kept by the provider": "The parameter|previous_response_id|item_reference",
}


class Exchange(NamedTuple):
    file: Path
    vendor: str
    target: str
    request: dict[str, Any]
    reply: dict[str, Any] | None


def exchanges(folder: Path) -> Iterator[Exchange]:
    for file in sorted(folder.glob("**/cassettes/**/*.yaml")):
        cassette = yaml.load(file.read_bytes(), yaml.CSafeLoader) if file.stat().st_size < MAX_BYTES else None
        for item in cassette.get("interactions", ()) if isinstance(cassette, dict) else ():
            request, response = item.get("request", {}), item.get("response", {})
            url, headers = urlsplit(request.get("uri", "")), request.get("headers", {})
            versions = urlencode({name: headers[name][0] for name in VERSION_HEADERS if name in headers})
            target = f"{url.path}?{url.query}&{versions}"
            is_answered = response.get("status", {}).get("code") == 200 and request.get("parsed_body")
            is_answered = is_answered and not request["parsed_body"].get("background")  # its reply comes later
            if url.hostname in BY_HOST and is_answered and Wire().dialect_of(target):
                vendor = "openai" if "/v1beta/openai/" in url.path else BY_HOST[url.hostname].name
                yield Exchange(file, vendor, target, request["parsed_body"], response.get("parsed_body"))


async def outcome_of(app: App, exchange: Exchange) -> tuple[str, str]:
    received = []

    async def provider(http: web.BaseRequest) -> web.Response:
        received.append(await http.json())
        return web.json_response(exchange.reply) if exchange.reply else web.Response(status=413)

    async def no_search(query: str, k: int) -> list[str]:
        return []

    name = exchange.request.get("model") or re.split("[/:]", exchange.target.partition("/models/")[2])[0]
    declared = "responses/" * ("/responses" in exchange.target)
    async with listening(provider) as url:
        model = {"model": f"{exchange.vendor}/{declared}{name}", "api_base": url, "seconds_per_call": 2}
        store_key(app.home, VENDORS[exchange.vendor], "stub", url)
        executor = Executor(**model, routes={name: Model(**model)})
        manifest = Manifest(name="recorded", task="", entrypoint="agent:answer", executor=executor)
        hashes = {"live_revision": "", "manifest_hash": "", "cases_hash": ""}
        async with open_gateway(app, Harness(name="recorded", folder=app.home, manifest=manifest, **hashes), None) as g:
            session = g.session(url, 0, no_search)
            try:
                reply = await session.http("POST", exchange.target, json.dumps(exchange.request).encode())
            except RunInterrupted as error:
                return "FAULT: the reply was not taken", str(error)
    if not received:
        words = reply.body.decode()
        return next((kind for kind, sign in ON_PURPOSE.items() if re.search(sign, words)), "FAULT: refused"), words
    sent, recorded = (without(comparable(request), ()) for request in (received[0], exchange.request))
    if changed := [key for key in sent | recorded if sent.get(key) != recorded.get(key)]:
        return "FAULT: the request changed", str(changed)
    if exchange.reply is None:
        return "same request, streamed", ""
    if without(json.loads(reply.body), ()) != without(exchange.reply, ()):
        return "FAULT: the reply changed", reply.body.decode()
    if session.steps[0].kind == "llm" and not session.steps[0].input_tokens:
        return "same, but no tokens were counted", str(exchange.reply)
    return "same request and reply", ""


async def main(folder: Path) -> None:
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        del os.environ[name]
    counts: dict[str, Counter[str]] = {}
    with tempfile.TemporaryDirectory() as home:
        app = App.open(Path(home))
        for exchange in exchanges(folder):
            outcome, detail = await outcome_of(app, exchange)
            counts.setdefault(outcome, Counter())[exchange.vendor] += 1
            if outcome.startswith(("FAULT", "same, but", "refused: setting")):
                print(outcome, exchange.file.name, detail[:200], file=sys.stderr)
    for outcome, vendors in sorted(counts.items()):
        print(f"{vendors.total():5} {outcome}: {dict(vendors)}")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
