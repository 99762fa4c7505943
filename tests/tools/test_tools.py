import json
import subprocess
import sys
import threading

import pytest
from mcp import MCPError
from mcp.types import ResourceTemplateReference

from reharness_store.audit import recent_entries
from tests.support import fees, one_call
from tests.support.client import connect

EDIT = ("agent.py", "(question)\n", "(question + '?')\n")


@pytest.mark.parametrize("era", [{}, {"mode": "legacy"}])
async def test_every_tool_is_described_flatly(app, era):
    async with connect(app, **era) as tools:
        listed = (await tools.client.list_tools()).tools
        assert "before changing the model" in tools.client.instructions
        prompt = await tools.client.get_prompt("improve_agent", {"harness": "booking"})
    assert "booking" in prompt.messages[0].content.text
    assert len(listed) == 15
    for tool in listed:
        assert "approve" not in tool.name
        assert 50 < len(tool.description) < 1000
        assert tool.annotations.read_only_hint is not None
        assert tool.input_schema["additionalProperties"] is False
        assert "$ref" not in json.dumps([tool.input_schema, tool.output_schema])
        assert "anyOf" not in json.dumps(tool.input_schema)


@pytest.mark.both_stores
async def test_a_revision_may_be_named_as_the_review_page_shows_it_or_as_live(client, make_harness):
    live = make_harness(one_call.FILES, one_call.cases(1)).live_revision
    for name in (live[:8], "live"):
        assert (await client.call("get_harness", harness="agent", revision=name))["revision"] == live
    for name in (live[:7], "%" * 8, "0" * 8):
        assert "no revision" in await client.error("get_harness", harness="agent", revision=name)


async def test_errors_name_the_next_call(client, make_harness):
    make_harness(one_call.FILES, one_call.cases(1))
    assert "`repeets`: unknown argument" in await client.error("run_evaluation", harness="agent", repeets=2)
    assert "`wait_seconds`" in await client.error("run_evaluation", harness="agent", wait_seconds=46)
    assert "`split`" in await client.error("run_evaluation", harness="agent", split="heldout")
    assert "no selection cases" in await client.error("run_evaluation", harness="agent", split="selection")
    assert "list_harnesses" in await client.error("get_harness", harness="nope")
    assert "get_harness" in await client.error("run_evaluation", harness="agent", revision="nope")
    assert "get_harness" in await client.error("get_run", run="nope")
    assert "never shown" in await client.error("get_harness", harness="agent", path="cases.jsonl")
    assert "either" in await client.error("propose_revision", harness="agent", rationale="None.")
    assert "are over" in await client.error("propose_revision", harness="agent", rationale="x", patch="x" * 3_000_000)


async def test_null_and_empty_text_leave_an_optional_argument_out(client, make_harness):
    make_harness(one_call.FILES, one_call.cases(1))
    assert (await client.call("get_harness", harness="agent", path="", offset=None))["files"]
    assert (await client.call("add_case", harness="agent", input=0, trace="", expected="ok"))["split"] == "feedback"
    assert "`paht`: unknown argument" in await client.error("get_harness", harness="agent", paht=None)


async def test_a_slip_in_a_path_is_answered_with_the_file(client, make_harness):
    make_harness(one_call.reading("prompts/system.md", "Be brief."))
    for path in ("system.md", "./prompts/sytem.md", "C:\\agent\\prompts\\system.md"):
        assert "Did you mean 'prompts/system.md'?" in await client.error("get_harness", harness="agent", path=path)


async def test_a_list_sent_as_text_is_understood(client, make_harness):
    make_harness(one_call.FILES)
    edits = json.dumps([dict(zip(("path", "old", "new"), EDIT, strict=True))])
    assert (await client.call("propose_revision", harness="agent", rationale="Ask.", edits=edits))["revision"]


@pytest.mark.parametrize("path", ["harness.toml", "cases.jsonl"])
async def test_a_rejected_proposal_is_logged_and_not_stored(app, client, make_harness, path):
    make_harness(one_call.FILES, one_call.cases(1))
    proposal = await client.propose("agent", EDIT, (path, "", "x"))
    assert (proposal["status"], proposal["violations"][0]["path"]) == ("rejected", path)
    assert len((await client.call("get_harness", harness="agent"))["history"]) == 1
    with app.store.read() as session:
        (entry,) = recent_entries(session, 1)
    assert (entry.actor, entry.action) == ("local client", "proposal_rejected")


@pytest.mark.parametrize(
    ("module", "text", "rule"), [("local_words", "X = 1", "ignored_path"), ("words", f"X = 'sk-{'a1' * 20}'", "key")]
)
async def test_what_the_folder_could_not_keep_is_rejected(client, make_harness, module, text, rule):
    make_harness({**one_call.FILES, ".gitignore": "local_*"})
    edits = ("agent.py", "def answer", f"from {module} import X\n\n\ndef answer"), (f"{module}.py", "", text)
    assert [violation["rule"] for violation in (await client.propose("agent", *edits))["violations"]] == [rule]


async def test_the_rejection_names_the_way_to_replace_a_whole_file(client, make_harness):
    make_harness(one_call.FILES)
    text = "def answer(question, ctx):\n    return ctx.llm(question + '?')\n"
    assert "`whole_file`" in (await client.propose("agent", ("agent.py", "", text)))["violations"][0]["message"]
    edits = [{"path": "agent.py", "old": "", "new": text, "whole_file": True}]
    revision = (await client.call("propose_revision", harness="agent", rationale="Ask.", edits=edits))["revision"]
    assert (await client.call("get_harness", harness="agent", revision=revision, path="agent.py"))["content"] == text


async def test_a_revision_of_an_older_live_tree_is_no_parent(client, make_harness):
    harness = make_harness(one_call.FILES)
    revision = (await client.propose("agent", EDIT))["revision"]
    (harness.folder / "agent.py").write_text(one_call.FILES["agent.py"] + "# The owner's.\n")
    arguments = {"harness": "agent", "rationale": "More.", "patch": "x", "parent": revision}
    assert "does not build on" in await client.error("propose_revision", **arguments)
    arguments["parent"] = (await client.call("get_harness", harness="agent"))["live_revision"]
    (harness.folder / "agent.py").write_text(one_call.FILES["agent.py"])
    assert "does not build on" in await client.error("propose_revision", **arguments)


@pytest.mark.parametrize(
    "text", ["line of prose\n" * 3000, "\x01" * 20_000, "é" * 20_000], ids=["lines", "escapes", "one"]
)
async def test_a_long_file_comes_whole_in_pages(client, make_harness, text):
    make_harness(one_call.reading("notes.txt", text))
    pages, offset = [], 0
    while offset is not None:
        page = await client.call("get_harness", harness="agent", path="notes.txt", offset=offset)
        pages.append(page["content"])
        offset = page["next_offset"]
    assert "".join(pages) == text
    assert max(map(len, client.seen)) < 24_000


async def test_protected_lines_are_shown_with_reasons(client, make_harness):
    make_harness(*fees.harness())
    overview = await client.call("get_harness", harness="agent")
    assert overview["effects"] == ["agent:pay, guarded by agent:confirm"]
    assert (overview["scorer"], overview["budget"]["calls_per_case"]) == ("exact_match", 100)
    assert "ctx.search" in overview["ctx"]
    assert overview["files"][0]["protected_lines"].startswith("1-2")
    spans = (await client.call("get_harness", harness="agent", path="agent.py"))["protected"]
    assert "confirm" in spans[0]["reason"]


async def test_resources_and_their_completions(client, make_harness):
    make_harness(one_call.reading("prompts/a.txt", "Be brief."), one_call.cases(1))
    run = await client.finish("run_evaluation", harness="agent")

    async def read(path):
        return (await client.client.read_resource(f"reharness://{path}")).contents[0].text

    async def complete(name, value, **chosen):
        reference = ResourceTemplateReference(uri="reharness://harnesses/{harness}/{revision}/{+path}")
        return (await client.client.complete(reference, {"name": name, "value": value}, chosen)).completion.values

    assert [str(r.uri) for r in (await client.client.list_resources()).resources] == ["reharness://harnesses/agent"]
    assert await complete("path", "pro", harness="agent", revision="live") == ["prompts/a.txt"]
    assert await read("harnesses/agent/live/prompts/a.txt") == "Be brief."
    assert await complete("run", "") == [run["run"]]
    assert json.loads(await read(f"runs/{run['run']}"))["score"] == 1
    (trace,) = await complete("trace", "")
    assert "question number 0" in await read(f"traces/{trace}")
    with pytest.raises(MCPError, match="never shown"):
        await read("harnesses/agent/live/cases.jsonl")


async def test_a_waiting_call_sends_progress(client, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(1))
    heard, messages = threading.Event(), []
    model.reply = lambda prompt: heard.wait(20) and "ok"

    async def on_progress(progress, total, message):
        messages.append(message)
        heard.set()

    result = await client.client.call_tool("run_evaluation", {"harness": "agent"}, progress_callback=on_progress)
    assert messages
    assert result.structured_content["score"] == 1


def test_starting_the_server_imports_nothing_heavy():
    heavy = ["litellm", "torch", "ray", "numpy", "alembic", "openai"]
    code = f"import sys, reharness.cli.main, reharness.tools.server; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_list_of_tools_stays_small():
    from reharness.tools.catalog import TOOLS

    listed = [tool.definition.model_dump_json(by_alias=True, exclude_none=True) for tool in TOOLS.values()]
    assert len(listed) <= 16
    assert len("".join(listed)) < 40_000  # about 9,500 tokens
