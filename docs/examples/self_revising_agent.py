"""An agent that reads its own failures over HTTP, revises itself, and asks a person to promote the revision.

    REHARNESS_TOKEN=rh_... python self_revising_agent.py http://127.0.0.1:8791/mcp booking gpt-4o

Its token needs the scopes read, propose, evaluate and request. The model comes from the usual OPENAI_* variables.
"""

import json
import os
import sys
from typing import Any

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from openai import AsyncOpenAI

TASK = """\
You are revising your own code. Below are its files and what went wrong, as data. Reply with JSON:
{"rationale": "...", "edits": [{"path": "...", "old": "text that occurs once", "new": "..."}]}
"""


async def call(client: Client, tool: str, **arguments: Any) -> dict[str, Any]:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(result.content[0].text)
    answer = result.structured_content
    return await call(client, "get_run", run=answer["run"]) if answer.get("status") == "running" else answer


async def revise(client: Client, harness: str, model: str) -> str:
    before = await call(client, "run_evaluation", harness=harness)
    failed = (await call(client, "list_traces", harness=harness, failed=True, limit=5))["traces"]
    if before["status"] != "finished" or not failed:
        return f"Nothing to revise. {before['message'] or ''}"
    paths = [file["path"] for file in (await call(client, "get_harness", harness=harness))["files"] if file["editable"]]
    evidence = {
        "files": {path: (await call(client, "get_harness", harness=harness, path=path))["content"] for path in paths},
        "failures": [await call(client, "diagnose", trace=row["trace"]) for row in failed],
    }
    reply = await AsyncOpenAI().chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": TASK + json.dumps(evidence)}],
        response_format={"type": "json_object"},
    )
    edit = json.loads(reply.choices[0].message.content)
    proposal = await call(client, "propose_revision", harness=harness, **edit)
    if proposal["status"] == "rejected":
        return f"Rejected: {proposal['violations']}"
    revision = {"harness": harness, "revision": proposal["revision"]}
    after = await call(client, "run_evaluation", **revision)
    if after["status"] != "finished" or after["score"] <= before["score"]:
        return "The revision is no better."
    request = await call(client, "request_promotion", **revision, rationale=edit["rationale"])
    return f"{before['score']:.2f} -> {after['score']:.2f}: {request['verdict']}"


async def main(url: str, harness: str, model: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['REHARNESS_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        print(await revise(client, harness, model))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:4])
