"""Arguments that no sensible client sends, and results that would be too long."""

import json
from contextlib import suppress
from functools import reduce

import pytest
from mcp import MCPError
from mcp.types import ResourceTemplateReference

from reharness.tools.catalog import TOOLS
from tests.support import one_call

DEEP = reduce(lambda inner, _: [inner], range(200), [])
ODD = {"string": ["a\0b"], "integer": [10**30], "number": [10**30], "array": [["a\0b"]], None: ["a\0b", 10**30, DEEP]}


@pytest.mark.both_stores
async def test_no_argument_makes_a_tool_fail_inside(client, make_harness):
    live = make_harness(one_call.FILES, one_call.cases(1)).live_revision
    run = (await client.finish("run_evaluation", harness="agent"))["run"]
    trace = (await client.call("list_traces", harness="agent"))["traces"][0]["trace"]
    edits = [{"path": "agent.py", "old": "(question)\n", "new": "(question + '?')\n"}]
    usual = {"harness": "agent", "run": run, "trace": trace, "revision": live, "revisions": [live], "step": 1}
    usual |= {"rationale": "Why.", "expected": "ok"}
    extra = {"propose_revision": {"edits": edits}, "add_case": {"input": "new"}, "diagnose": {"run": run}}
    failed = []
    for name, tool in TOOLS.items():
        schema = tool.definition.input_schema
        sound = {key: usual[key] for key in schema.get("required", [])} | extra.get(name, {})
        for key, field in schema["properties"].items():
            for value in ODD.get(field.get("type"), []):
                if "failed inside" in (await client.attempt(name, **sound | {key: value})).content[0].text:
                    failed.append((name, key, str(value)[:9]))
    assert failed == []

    halved = json.dumps([{**edits[0], "new": "(question + '\ud83d')\n"}])
    assert "surrogate" in await client.error("propose_revision", harness="agent", rationale="Why.", edits=halved)
    for path in ("harnesses/a%00b", "runs/a%00b", "harnesses/agent/a%00b/agent.py"):
        with suppress(MCPError):
            await client.client.read_resource(f"reharness://{path}")
    reference = ResourceTemplateReference(uri="reharness://harnesses/{harness}/{revision}/{+path}")
    suggested = await client.client.complete(reference, {"name": "path", "value": ""}, {"harness": "a\0b"})
    assert suggested.completion.values == []


async def test_the_largest_results_fit_with_both_their_copies(client, make_harness):
    guards = "".join(f'def confirm_{"x" * 60}{n}():\n    return input("?") == "y"\n\n\n' for n in range(150))
    names = [f"agent:confirm_{'x' * 60}{n}" for n in range(150)]
    files = {f"notes/{'n' * 100}{n}.txt": "x" for n in range(150)} | {
        "agent.py": guards + one_call.FILES["agent.py"] + "NOTES = load('notes')\n"
    }
    effects = "".join(f'[[effects]]\ncall = "{name}"\nguards = {json.dumps(names[:3])}\n' for name in names[-25:])
    folder = make_harness(files, manifest_extra=f"[protect]\nsymbols = {json.dumps(names)}\n{effects}").folder
    manifest = (folder / "harness.toml").read_text()
    (folder / "harness.toml").write_text(manifest.replace('"Reply."', json.dumps('"' * 4000)))
    for n in range(8):
        edit = {"path": "agent.py", "old": "(question)\n", "new": f"(question + '{n}')\n"}
        await client.call("propose_revision", harness="agent", rationale="\x01" * 4000, edits=[edit])
    await client.call("get_harness", harness="agent")
    await client.propose("agent", *[('"' * 250 + str(n), "x", "y") for n in range(20)])
    reasons, offset = set(), 0
    while offset is not None:
        page = await client.call("get_harness", harness="agent", path="agent.py", offset=offset)
        reasons, offset = reasons | {span["start"] for span in page["protected"]}, page["next_offset"]
    assert len(reasons) >= 150
    assert [len(result) for result in client.seen if len(result) > 24_000] == []

    reference = ResourceTemplateReference(uri="reharness://harnesses/{harness}/{revision}/{+path}")
    suggested = (
        await client.client.complete(reference, {"name": "path", "value": ""}, {"harness": "agent"})
    ).completion
    assert (len(suggested.values), suggested.has_more) == (100, True)
