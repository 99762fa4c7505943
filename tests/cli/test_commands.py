"""What a newcomer meets at the command line."""

import json
import socket
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.cli.tour import install_agent
from reharness.core.manifest import load_manifest
from reharness.errors import ReharnessError
from reharness.gateway.keys import find_key, known_vendor
from reharness.harnesses.registry import register, sync_harness
from reharness.onboarding.init import init
from reharness.promotion.decisions import reject
from tests.support import one_call
from tests.support.promotions import judged


def invoke(*arguments):
    """In this process, which spares each test a start-up."""
    return CliRunner().invoke(cli, list(map(str, arguments)))


def test_the_version_is_shown():
    assert invoke("--version").stdout == f"reharness {version('reharness')}\n"


@pytest.mark.parametrize(
    ("verdict", "advice"),
    [("awaiting_approval", "Next: reharness approve"), ("inconclusive", "--override"), ("refused", "nobody can")],
)
def test_show_gives_the_evidence_and_decides_nothing(app, make_harness, verdict, advice):
    harness = make_harness(one_call.FILES, one_call.cases(1))
    request = judged(app, harness, {"notes.txt": "Be brief.\n"}, verdict)
    shown = invoke("show", request.id)
    assert shown.exit_code == 0, shown.stderr
    assert all(words in shown.stdout for words in ("+ Be brief.", "No breach in 12 cases.", advice))
    assert sync_harness(app, "agent", "read").live_revision == harness.live_revision


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --port 0", "need --http"),
        ("serve --http --port 0 --tls-key {file}", "needs --tls-cert"),
        ("serve --http --port 0 --tls-cert {file}", "PEM files"),
        ("serve --http --port {taken}", "another --port"),
        ("review --port {taken}", "another --port"),
        ("init {file}.new --template gym --family ab --data {file}", "--data belongs to --template qa"),
        ("init {file}", "Name its folder"),
        ("init {file}.new --api-base localhost:8000", "--api-base an http"),
        ("token create bot --all-harnesses --days 0", "leave --days out"),
        ("token create bot --all-harnesses --scopes ,", "needs a scope"),
    ],
)
def test_options_that_cannot_work_are_refused_before_anything_starts(tmp_path, arguments, cause):
    (tmp_path / "file").write_text("nothing")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = (word.format(file=tmp_path / "file", taken=taken.getsockname()[1]) for word in arguments.split())
        done = invoke(*words)
    assert (done.exit_code, done.stdout) == (1, "")
    assert isinstance(done.exception, ReharnessError) and cause in str(done.exception)


def test_the_demo_takes_a_fresh_copy_where_the_old_one_could_not_play(app, make_harness):
    make_harness(one_call.FILES, name="demo")
    (app.home / "examples" / "demo-2").mkdir(parents=True)  # as a full disk leaves it
    harness = install_agent(app)
    request = judged(app, harness, {"notes.txt": ""})
    assert (harness.name, install_agent(app).name) == ("demo-3", "demo-3")
    reject(app, request.id)
    assert install_agent(app).name == "demo-4"


@pytest.mark.parametrize("parameters", ["question, user, ctx", "ctx, question", "question, *, ctx, tone=None"])
async def test_the_driver_that_init_writes_passes_ctx_on(app, client, model, tmp_path, parameters):
    folder = tmp_path / "agent"
    folder.mkdir()
    (folder / "bot.py").write_text(f"def answer({parameters}):\n    return ctx.llm(question)\n")
    init(folder, api_base=model.url)
    run = await client.finish("run_evaluation", harness=register(app, folder).name)
    assert (run["errors"], model.prompts) == (0, ["Hello. What can you help me with?"])


def test_a_template_can_use_a_server_of_your_own(model, tmp_path):
    row = {"answer": "Ild", "context": [["Tern", ["It ends in Ild."]]], "supporting_facts": [["Tern", 0]]}
    (tmp_path / "data").write_text(json.dumps([{**row, "question": f"Where? {n}"} for n in range(5)]))
    start = ["init", tmp_path / "qa", "--template", "qa", "--data", tmp_path / "data", "--api-base"]
    assert "--api-base" in str(invoke(*start, "no address").exception)
    assert invoke(*start, model.url).exit_code == 0
    assert load_manifest(tmp_path / "qa").executor.api_base == model.url


def test_add_says_that_cases_are_retired(make_harness, write_harness):
    make_harness(one_call.FILES, one_call.cases(2), name="other")
    added = invoke("add", write_harness(one_call.FILES, one_call.cases(3, "heldout")))
    assert "retired: 2 hidden cases" in added.stdout


@pytest.mark.parametrize("cap", ["nan", "1e308"])
def test_a_tokens_budget_is_an_ordinary_number(cap):
    assert invoke("token", "create", "bot", "--all-harnesses", "--cost-per-day", cap).exit_code == 2


def test_a_key_set_under_its_variables_name_is_found(app):
    done = CliRunner().invoke(cli, ["key", "set", "GEMINI_API_KEY"], input="secret\n")
    assert "models named gemini/" in done.stdout
    assert find_key(app.home, known_vendor("gemini"), None).secret == "secret"
