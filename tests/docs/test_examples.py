"""One test for each page, named after it. It runs the page's examples in order, against a scripted model."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import httpx2
import pytest
import yaml
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from reharness.cli.tour import install_agent
from reharness.diagnosis.listing import list_traces
from reharness.harnesses.revisions.propose import propose_revision
from reharness.improve.parsing import render_reply
from reharness.training.measuring import measure
from reharness_policies.edits import Edit
from reharness_store.database import Store
from reharness_store.harnesses import harness_names
from tests.docs.page import MANUAL, ROOT, blocks, examples_in, name_of_test
from tests.docs.recording import example_trace, replayer
from tests.support import fees, needs, one_call, slow
from tests.support.actions import record, use, user
from tests.support.client import run_cli
from tests.support.http import connect_http, serving
from tests.support.postgres import new_database
from tests.support.promotions import commit_all, git
from tests.support.traces import ingest

SDK_AGENT = """\
from openai import OpenAI


def answer(question):
    reply = OpenAI().chat.completions.create(model="gpt-4o-mini", messages=[{"role": "user", "content": question}])
    return reply.choices[0].message.content
"""
TRACED_APPLICATION = """\
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export

provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
provider.get_tracer("app").start_span("answer", attributes={"input.value": "live", "output.value": "ok"}).end()
"""
OVEN = {"input": "What does an oven clean cost?", "expected": "ok", "split": "feedback"}
PASSAGES = Edit(**dict(zip(("path", "old", "new"), fees.PASSAGES_EDIT, strict=True)))


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def recorded_demo(app, model):
    """The demo plays on the copy that it finds, so it downloads no model. This one says what the real one said."""
    model.reply = replayer()
    return install_agent(app, {"model": "openai/scripted"})


def holds(result, excerpt):
    """Whether a result has the excerpt's fields, and each of its lists starts with the excerpt's items."""
    if isinstance(excerpt, dict):
        return all(holds(result[name], value) for name, value in excerpt.items())
    if isinstance(excerpt, list):
        return all(holds(result[number], item) for number, item in enumerate(excerpt))
    return result == excerpt


def connected(output):
    path = Path(output.split()[1].removesuffix("."))
    assert path.is_relative_to(Path.home().resolve())
    return json.loads(path.read_text())["mcpServers"]["reharness"]["args"][-1] == "serve"


def mock(path, handler):
    return serving(Starlette(routes=[Route(path, handler, methods=["GET", "POST"])]))


@slow
def test_readme(page, app, model):
    recorded_demo(app, model)
    printed = " ".join(page.run("demo").split())
    shown = [text for language, text in blocks(ROOT / "README.md") if language == "text"][1]
    for line in shown.splitlines():
        assert " ".join(line.split()) in printed, line
    model.reply = lambda prompt: "ok"
    with page.serving("review") as link:
        assert "demo" in httpx2.get(link, follow_redirects=True).raise_for_status().text
    assert connected(page.run("connect"))
    write("path/to/agent/bot.py", one_call.FILES["agent.py"])
    assert "entry point: bot:answer" in page.run("init")
    write("path/to/agent/cases.jsonl", json.dumps(OVEN))
    assert "Registered agent" in page.run("add")
    assert re.search("agent: executor: openai/.* answered", page.run("doctor"))
    commit_all(Path("path/to/agent"))
    write("path/to/agent/bot.py", one_call.FILES["agent.py"] + "# reworded\n")
    assert "No regression" in page.run("compare")


@slow
def test_install(page):
    assert page.run("--version").startswith("reharness 0.")
    assert "passed its probe" in page.run("doctor")
    assert "No harness is registered" in page.run("list")


@slow
async def test_walkthrough(page, app, client, model):
    agent = recorded_demo(app, model).folder / "agent.py"
    shown = "".join(text for language, text in blocks(ROOT / "docs/walkthrough.md") if language == "text")
    excerpts = [json.loads(text) for text in re.split(r"\n(?={)", shown)]

    async def call(tool):
        result = await page.call(client, tool)
        assert holds(result, excerpts.pop(0)), result
        return result

    page.values["RUN"] = (await call("run_evaluation"))["run"]
    page.values["TRACE"] = example_trace(app)
    for tool in ("diagnose", "diagnose", "get_trace", "replay_step", "propose_revision"):
        await call(tool)
    page.values["REVISION"] = (await call("propose_revision"))["revision"]
    for tool in ("compare_revisions", "request_promotion"):
        await call(tool)
    assert not excerpts
    assert "Held-out gain" in page.run("show")
    assert "evidence=summary" in agent.read_text()
    page.run("approve", typed="y")
    assert "evidence=passages" in agent.read_text()
    page.run("rollback")
    assert "evidence=summary" in agent.read_text()
    assert "Only trying it out" in page.run("audit")


@slow
async def test_your_agent(page, client, make_harness, model, monkeypatch, capsys):
    write("path/to/agent/bot.py", SDK_AGENT)
    write("mine.jsonl", json.dumps(OVEN))
    page.values["NAME"], page.environment["EDITOR"] = "agent", "cp mine.jsonl"
    assert "model: openai/gpt-4o-mini" in page.run("init")
    assert "Stored in" in page.run("key set", piped="my-key")
    page.run("$EDITOR")
    assert "1 feedback" in page.run("add")
    assert "Scored 1 after 1 model call" in page.run("doctor")
    assert "Score 1.000 on 1 feedback" in page.run("evaluate")

    agent = fees.AGENT.replace("isinstance(request, int)", '"Refund" in request')
    case = {**json.loads(page.take('"turns"')), "split": "feedback"}
    make_harness({"agent.py": agent, "fees.txt": "None."}, [case], fees.MANIFEST, name="refunds")
    run = await client.finish("run_evaluation", harness="refunds")
    assert (run["score"], run["errors"]) == (1, 0)

    source, price = page.take("def answer"), "An oven costs 40 euros."
    harness = make_harness({"agent.py": source, "prices.md": price}, [OVEN], 'corpus = "prices.md"', name="new")
    assert (await client.finish("run_evaluation", harness="new"))["score"] == 1
    monkeypatch.chdir(harness.folder)
    page.python("Context.load", **runpy.run_path("agent.py"))
    assert capsys.readouterr().out == "ok\n"
    assert model.prompts[-2:] == [f"{price}\n\n{OVEN['input']}"] * 2


async def test_cases(page, client, make_harness, model):
    model.reply = lambda prompt: prompt
    cases = [{"input": answer, "expected": ["a", "b"], "split": "feedback"} for answer in ("b,a", "a,c")]
    make_harness({**one_call.FILES, "scorer.py": page.take("def grade")}, cases, 'scorer = "scorer.py:grade"')
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["score"], run["errors"]) == (0.5, 0)


@slow
async def test_conversations(page, client, make_harness):
    for words in ("init", "add"):
        page.run(words)
    assert len(page.run("cases").splitlines()) == 12
    agent = "import shop\n\ndef answer(order):\n    shop.cancel(order)\n    return shop.look_up(order)['status']\n"
    files = {"agent.py": agent, "shop.py": "def look_up(order): ...\ndef cancel(order): ...\n", "orders.json": ""}
    case = {"input": "BK-2041", "expected": "cancelled", "split": "feedback"}
    settings = '[world]\nmodule = "world.py"\n[sandbox]\ntools = ["shop:look_up"]\n[[effects]]\ncall = "shop:cancel"'
    make_harness({**files, "world.py": page.take("def cancel")}, [case], settings)
    assert (await client.finish("run_evaluation", harness="agent"))["score"] == 1


def test_models(page, app):
    page.run("key set", piped="my-key\n")
    (key,) = (app.home / "keys").iterdir()
    assert (key.read_text(), key.stat().st_mode & 0o777) == ("my-key", 0o600)


@slow
def test_policy(page, write_harness, monkeypatch):
    folder = write_harness(*fees.harness())
    commit_all(folder)
    git(folder, "update-ref", "refs/remotes/origin/main", "HEAD")
    monkeypatch.chdir(folder)
    write("agent.py", fees.AGENT.replace("if not confirm", "if confirm"))
    assert "agent.py:10: guard" in page.run("check", status=1)
    assert "allowed" in page.run("--staged")
    git(folder, "add", ".")
    assert "agent.py:10: guard" in page.run("--base", status=1)
    page.left.appendleft(yaml.safe_load(page.take("repos:"))["repos"][0]["hooks"][0]["entry"])
    assert "agent.py:10: guard" in page.run("check", status=1)


@slow
def test_traces(page, app, make_harness):
    make_harness(one_call.FILES, name="booking")

    def inputs():
        return {row.input for row in list_traces(app, "booking").traces}

    page.run("token create")
    with page.serving("serve") as url:
        page.values["http://127.0.0.1:8791"] = url.removesuffix("/mcp")
        for setting in ("ENDPOINT", "PROTOCOL", "HEADERS"):
            page.run(setting)
        subprocess.run([sys.executable, "-c", TRACED_APPLICATION], env=page.environment, check=True)
    assert inputs() == {"live"}

    messages = [{"role": "user", "content": "exported"}, {"role": "assistant", "content": "no"}]
    write("export.jsonl", json.dumps({"messages": messages}))
    page.run("import")
    call = {"id": "1", "traceId": "t1", "type": "GENERATION", "input": "pulled", "output": "no"}
    call |= dict.fromkeys(("startTime", "endTime"), "2026-03-01T00:00:00Z")
    with mock("/api/public/v2/observations", lambda request: JSONResponse({"data": [call], "meta": {}})) as langfuse:
        page.values["https://cloud.langfuse.com"] = langfuse
        page.run("LANGFUSE_SECRET_KEY")
        page.run("pull-langfuse")
    assert inputs() == {"live", "exported", "pulled"}

    write("answers.csv", "trace,expected\nt1,yes\n")
    assert "Cases: 1 feedback" in page.run("cases-from-traces")  # a trace that was listed can be nothing else
    assert "Deleted 0 traces" in page.run("prune")  # none is 30 days old


@slow
def test_diagnosis(page, app, make_harness, model):
    make_harness(
        one_call.FILES, manifest_extra=f'[judge]\nmodel = "openai/j"\napi_base = "{model.url}"', name="booking"
    )
    wrong = record(user("Yes"), use("cancel_reservation"), actions=[])
    ingest(app, [wrong, record(user("Hi"), use("get_booking"), reward=None)], harness="booking")
    assert "1  Calls cancel_reservation when it should not" in page.run("issues")
    assert "Dismissed" in page.run("dismiss")
    model.reply = lambda prompt: '{"passed": false, "problem": "no answer"}'
    assert "Judged 1 traces, of which 1 failed" in page.run("judge")


@slow
def test_improving(page, make_harness, model):
    def reply(prompt):
        return render_reply("Use the passage.", [PASSAGES]) if "agent.py" in prompt else fees.reply(prompt)

    model.reply = reply
    files, cases, manifest = fees.harness()
    cases = [{**case, "split": case["split"].replace("heldout", "selection")} for case in cases[:20]]
    make_harness(files, cases, f'{manifest}[proposer]\nmodel = "openai/some-model"', name="booking")
    assert "request_promotion" in page.run("improve", typed="y")

    row = {"answer": "Ild", "context": [["Tern", ["It ends in Ild."]]], "supporting_facts": [["Tern", 0]]}
    write("hotpot_dev_distractor_v1.json", json.dumps([{**row, "question": f"Where? {n}"} for n in range(5)]))
    page.run("--template qa")
    assert len(Path("qa/cases.jsonl").read_text().splitlines()) == 5

    needs(find_spec("reasoning_gym"), "the extra `gym`")
    page.run("--template gym")
    problems = [json.loads(line) for line in Path("legs/cases.jsonl").read_text().splitlines()]
    few = [next(case for case in problems if case["split"] == split) for split in ("feedback", "selection")]
    write("legs/cases.jsonl", "\n".join(map(json.dumps, few)))
    model.reply = lambda prompt: "NO CHANGE" if "agent.py" in prompt else f"Answer: {few[1]['expected']}"
    assert "| legs | openai/another | 1.000 | 1.000 |" in page.run("single-step")


@slow
async def test_shipping(page, client, make_harness, model, monkeypatch):
    posted = []

    async def hook(request):
        posted.append(await request.json())
        return JSONResponse({})

    model.reply = fees.reply
    files, cases, manifest = fees.harness()
    with mock("/", hook) as url:
        harness = make_harness(files, cases[5:27], f'{manifest}[promotion]\nwebhook = "{url}"', name="booking")
        revision = (await client.propose("booking", fees.PASSAGES_EDIT))["revision"]
        await client.finish("request_promotion", harness="booking", revision=revision, rationale="Better.")
    commit_all(harness.folder)
    monkeypatch.chdir(harness.folder)
    assert run_cli("approve", "--yes").returncode == 0
    git(harness.folder, "reset", "--soft", "HEAD~")
    assert "No regression" in page.run("compare")
    assert len(page.take("uses:").splitlines()) < 15
    assert "too few traces" in page.run("watch")
    page.values = {"77d2c41e9ab0f3a15c08": revision, "5f1c09b2a7de": posted[0]["request"], "nightly": "local client"}
    assert posted == [json.loads(page.take('"event"'))]


@slow
async def test_team(page, write_harness, request):
    write_harness(one_call.FILES, one_call.cases(1), name="booking")
    assert connected(page.run("connect"))
    assert "Stored in" in page.run("key set", piped="my-key")
    assert "Registered booking" in page.run("add")
    token = page.run("token create").split()[0]
    with page.serving("serve") as url:
        async with connect_http(url.removesuffix("/mcp"), token) as agent:
            assert (await agent.finish("run_evaluation", harness="booking"))["score"] == 1
    page.run("token revoke")
    assert "booking-agent  revoked" in page.run("token list")

    url = new_database(request.getfixturevalue("postgres"), "manual")
    page.values["postgresql://reharness@localhost/reharness"] = shlex.quote(url)
    page.run("export")
    page.run("add")
    with closing(Store(url, lock=Path("lock"))) as store, store.read() as session:
        assert harness_names(session) == ["booking"]


@slow
def test_training(page, app, make_harness, model):
    model.reply = fees.reply
    for name in ("billing", "support"):
        harness = make_harness(*fees.harness(), name=name)
    better = propose_revision(app, "support", "Use the passage.", [PASSAGES]).revision
    measure(app, harness, [harness.live_revision, better], "feedback", 8, 0)
    assert "Wrote 1 SFT examples" in page.run("export")
    assert "Given {passage}" in Path("data/sft.jsonl").read_text()

    def sample(prompt, n):
        assert "Given {summary}" in prompt[-1]["content"]
        return [render_reply("Use the passage.", [PASSAGES]), *["No idea."] * (n - 1)]

    names = page.python("reward_replies", step=0, sample=sample)
    names["app"].store.close()
    assert names["rewards"] == pytest.approx([1.3, *[0] * 7])


def test_every_page_with_examples_has_a_test_here():
    assert [path.name for path in MANUAL if list(examples_in(path)) and name_of_test(path) not in globals()] == []
