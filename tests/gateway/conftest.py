import inspect

import pytest
from aiohttp import web

from reharness.core.harness import Harness
from reharness.core.manifest import Manifest
from reharness.gateway.shell_settings import ADDRESSES
from tests.support.replies import chat


class Upstream:
    """A provider on loopback. `reply` maps a request to a JSON body or a whole response, and may be async."""

    def __init__(self):
        self.requests, self.paths, self.headers = [], [], []
        self.reply = lambda request: chat()

    async def handle(self, request):
        self.requests.append(body := await request.json())
        self.paths.append(request.path_qs)
        self.headers.append(request.headers)
        reply = self.reply(body)
        reply = await reply if inspect.isawaitable(reply) else reply
        return web.json_response(reply) if isinstance(reply, dict) else reply


@pytest.fixture(autouse=True)
def no_other_provider(monkeypatch):
    for name in ADDRESSES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_OFFLINE_MODE", "true")


@pytest.fixture
async def serve():
    runners = []

    async def start(handler):
        runners.append(web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.01))
        await runners[-1].setup()
        await web.TCPSite(runners[-1], "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runners[-1].addresses[0][1]}"

    yield start
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
async def upstream(serve):
    upstream = Upstream()
    upstream.url = await serve(upstream.handle) + "/v1"
    return upstream


@pytest.fixture
def harness(tmp_path, upstream):
    """Build a harness whose executor is `upstream`."""

    def build(model="openai/scripted", *, name="agent", limits=None, **executor):
        executor = {"model": model, "api_base": upstream.url, **executor}
        manifest = Manifest(name=name, task="", entrypoint="agent:answer", executor=executor, limits=limits or {})
        return Harness(name=name, folder=tmp_path, manifest=manifest, live_revision="", manifest_hash="", cases_hash="")

    return build
