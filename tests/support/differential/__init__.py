"""Runs an unchanged agent against one provider twice, directly and through the sandbox, and compares the two."""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from difflib import unified_diff
from pathlib import Path

from aiohttp import web

from reharness.core.harness import Harness
from reharness.core.manifest import Executor, Manifest
from reharness.core.vendors import VENDORS
from reharness.gateway.gateway import open_gateway
from reharness.gateway.keys import store_key
from reharness.sandbox.contract import Job, Program
from reharness.sandbox.launch import open_sandbox
from reharness.sandbox.settings import ENVIRONMENT, provider_environment

HERE, KEY = Path(__file__).parent, "provider-key"
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # litellm makes some up for Ollama's calls
HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
# What may differ, with the key, other headers and null against absent. docs/models.md gives the reasons.
UNSENT = ("stream", "stream_options", "store", "metadata", "encoding_format", "background")


@dataclass
class Trial:
    executor: str
    model: str | None  # as the agent names it
    api: str = "chat"
    settings: dict = field(default_factory=dict)
    task: dict = field(default_factory=dict)  # the rest of the agent's input
    manifest: dict = field(default_factory=dict)  # the rest of [executor]
    status: int = 200  # of a request that the provider is meant to refuse

    def __str__(self):
        return " ".join([self.executor, self.api, *self.task])


@dataclass
class Side:
    requests: list
    output: object
    error: str | None


class Recorder:
    """Stands at the provider's address, and notes each request for a model. `reply` is the provider."""

    def __init__(self, reply):
        self._reply, self._requests = reply, []

    async def handle(self, http):
        body = json.loads(await http.read() or "{}")
        response = await self._reply(http, body)
        if not http.path.endswith("/api/show"):  # litellm's look-up of a model, which it does without
            query = {name: value for name, value in http.query.items() if name not in ("key", "alt")}
            headers = {name: http.headers.get(name) for name in HEADERS}
            path = http.path.replace(":streamGenerate", ":generate")
            self._requests.append({"path": path, "query": query, "headers": headers, "body": comparable(body)})
        return response

    def take(self):
        requests, self._requests = self._requests, []
        return requests


def comparable(body):
    body = {name: value for name, value in body.items() if name not in UNSENT}
    body["include"] = [name for name in body.get("include") or () if name != "reasoning.encrypted_content"]
    if isinstance(body.get("input"), list):
        kept = ("reasoning",)
        body["input"] = [
            i | {"id": None} if isinstance(i, dict) and i.get("type") not in kept else i for i in body["input"]
        ]
    return body


def without(value, names):
    if isinstance(value, dict):
        return {name: without(inner, names) for name, inner in value.items() if inner is not None and name not in names}
    return [without(inner, names) for inner in value] if isinstance(value, list) else value


def differences(direct, sandboxed, volatile=()):
    """Return the lines in which two sides differ. `volatile` are fields that a real server fills anew each time."""
    texts = (
        UUID.sub("", json.dumps(without(vars(side), {"encrypted_content", *volatile}), indent=1, sort_keys=True))
        for side in (direct, sandboxed)
    )
    return list(unified_diff(*map(str.splitlines, texts), "direct", "sandboxed", lineterm="", n=2))


def pinned_to(url):
    """Make an environment with no telemetry, in which every SDK's address is `url`."""
    environment = {name: value for name, value in ENVIRONMENT.items() if "URL" not in name}
    for vendor in VENDORS.values():
        environment |= dict.fromkeys(vendor.base_variables, f"{url}/v1" if vendor.api == "openai" else url)
        environment |= dict.fromkeys(vendor.key_variables[:1], KEY)
    environment["MISTRAL_AZURE_API_BASE"] = f"{url}/v1"  # the only one that litellm reads for Mistral
    return environment | {
        "GEMINI_API_BASE": f"{url}/v1alpha",
        "AZURE_OPENAI_API_KEY": KEY,
        "OLLAMA_BASE_URL": f"{url}/v1",
    }


@asynccontextmanager
async def listening(handle):
    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def run_both_ways(app, agent, trials, provider):
    """Return each trial with its direct side and its sandboxed side."""
    file, recorder = HERE / "agents" / f"with_{agent}.py", Recorder(provider)
    tasks = [{"model": t.model, "api": t.api, "settings": t.settings} | t.task for t in trials]
    async with listening(recorder.handle) as url:
        direct = await _directly(file, tasks, url, app.home, recorder)
        sandboxed = await _in_the_sandbox(app, file, tasks, trials, url, recorder)
    return list(zip(trials, direct, sandboxed, strict=True))


async def _directly(file, tasks, url, home, recorder):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.DEVNULL}
    environment = pinned_to(url) | {"HOME": str(home), "PATH": os.defpath, "LITELLM_MODE": "PRODUCTION"}
    process = await asyncio.create_subprocess_exec(sys.executable, HERE / "direct.py", file, env=environment, **pipes)
    sides = []
    try:
        for task in tasks:
            process.stdin.write(json.dumps(task).encode() + b"\n")
            result = json.loads(await process.stdout.readline())
            sides.append(Side(recorder.take(), result.get("output"), result.get("error")))
    finally:
        process.kill()
        await process.communicate()
    return sides


async def _in_the_sandbox(app, file, tasks, trials, url, recorder):
    tree, executors, environment = {"agent.py": file.read_bytes()}, [], {}
    for trial in trials:
        vendor = VENDORS[trial.executor.partition("/")[0]]
        store_key(app.home, vendor, KEY, url)
        model = {"model": trial.executor, "api_base": f"{url}/v1" if vendor.api == "openai" else url}
        executors.append(Executor(**model, **trial.manifest, routes={"embedder": model}))
        environment |= provider_environment(executors[-1], tree)
    sides = []
    async with open_sandbox(Program(tree, "agent:answer", env=environment)) as sandbox:
        for number, (task, executor) in enumerate(zip(tasks, executors, strict=True)):
            manifest = Manifest(name=file.stem, task="", entrypoint="agent:answer", executor=executor)
            hashes = {"live_revision": "", "manifest_hash": "", "cases_hash": ""}
            harness = Harness(name=file.stem, folder=file.parent, manifest=manifest, **hashes)
            async with open_gateway(app, harness, None) as gateway:
                outcome = await sandbox.run(Job(task), gateway.session(f"trial {number}", 0, None))
            sides.append(Side(recorder.take(), outcome.output, outcome.error))
    return sides
