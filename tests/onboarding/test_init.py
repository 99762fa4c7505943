import sys

import pytest
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.core.manifest import load_manifest
from reharness.errors import ReharnessError
from reharness.harnesses.cases.loading import read_cases
from reharness.onboarding.entries import find_entries
from reharness.onboarding.init import init
from reharness.onboarding.interrupts import always_pauses_before, resume_values
from reharness.onboarding.models import find_models
from reharness.onboarding.source import Project

ASK = """\
from openai import OpenAI

def ask(prompt):
    return OpenAI().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": prompt}])
"""
TRIAGER = """\
class Triager:
    def rename(self, label): ...
    def classify(self, ticket): return self._send(ticket)
    def _send(self, text): return Anthropic().messages.create(model=SETTINGS["model"])
"""
PAUSING = """\
from agents import Agent, Runner, function_tool

@function_tool(needs_approval=True)
def pay(euros: int): ...

billing = Agent(name="Billing", tools=[pay])
triage = Agent(name="Triage", handoffs=[billing])
"""
APPROVING = """
async def reply(text):
    result = await Runner.run(triage, %s)
    for call in result.interruptions:
        if input("OK?") == "y":
            result.to_state().approve(call)
"""


def project(files):
    return Project({path: text.encode() for path, text in files.items()})


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)

    def write(files):
        for path, text in files.items():
            (tmp_path / "My agent" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "My agent" / path).write_text(text)
        return tmp_path / "My agent"

    return write


@pytest.mark.parametrize(
    ("files", "entrypoint"),
    [
        ({"llm.py": ASK, "bot.py": "from llm import ask\ndef support(q): return ask(q)"}, "bot:support"),
        ({"src/p/llm.py": ASK, "src/p/a.py": "from .llm import ask\nasync def go(q): ask(q)"}, "p.a:go"),
        ({"a.py": "def solve(q, ctx): return ctx.llm(q)", "tests/test_a.py": ASK}, "a:solve"),
        ({"a.py": ASK + "class Bot:\n  def chat(self, text): return ask(text)"}, "a:Bot.chat"),
        ({"src/p/core.py": TRIAGER}, "p.core:Triager.classify"),
        ({"llm.py": TRIAGER, "a.py": "from llm import Triager\ndef sort(q): return Triager().classify(q)"}, "a:sort"),
        ({"my-bot.py": "import litellm\nwhile True: print(litellm.completion(messages=[input()]))"}, "my-bot.py"),
        ({"a.py": ASK.replace("(prompt)", "(prompt='Hi')")}, "a:ask"),
        ({"a.py": ASK + "def main(arguments=None): ask('Hi')"}, "a:ask"),
        ({"a.py": PAUSING}, "a:triage"),
        ({"a.py": PAUSING + "def reply(text): return Runner.run_sync(triage, text)"}, "a:triage"),
        ({"a.py": PAUSING + APPROVING % "text"}, "a:reply"),
        ({"a.py": PAUSING + APPROVING.replace("(text)", "()") % "'Pay 5'" + "asyncio.run(reply())"}, "a:triage"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_entry_point_is_found(files, entrypoint):
    assert str(find_entries(project(files))[0]) == entrypoint


@pytest.mark.parametrize(
    ("code", "models"),
    [
        ("MODEL = os.getenv('M', 'claude-x')\nc.create(model=MODEL)", {"claude-x": "anthropic/claude-x"}),
        ("init_chat_model('openai:gpt-4.1')", {"gpt-4.1": "openai/gpt-4.1"}),
        ("completion('groq/llama')", {"llama": "groq/llama"}),
        ("c.create(model='llama3:8b')", {"llama3:8b": "openai/llama3:8b"}),
        ("import openai\nc.completions.create(model='mistral:latest')", {"mistral:latest": "openai/mistral:latest"}),
        ("import openai\nc.responses.create(model='meta-llama/L')", {"meta-llama/L": "openai/meta-llama/L"}),
        ("c.create(model=choose())", {}),
    ],
)
def test_models_get_their_litellm_names(code, models):
    assert find_models(list(project({"a.py": code}).modules.values())) == models


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("r = interrupt(1)\n if r: go()", (True, False)),
        ("r = interrupt(1)\n if r.get('approved'): go()", ({"approved": True}, {"approved": False})),
        ("r = interrupt(1)[0]\n if r['type'] == 'accept': go()", ([{"type": "accept"}], [{"type": "reject"}])),
    ],
)
def test_a_graphs_words_for_yes_and_no_are_read(body, values):
    assert resume_values(list(project({"a.py": f"def node(state):\n {body}"}).modules.values())) == values


def test_init_reads_the_agent_and_never_runs_it(write, tmp_path):
    extra = f"""
import os
def send_invoice(): ...
open({str(tmp_path / "ran")!r}, "w")
REGION = os.environ["SHOP_REGION"]
OpenAI(base_url="https://models.invalid/v1").embeddings.create(model="text-embedding-3-small")
"""
    folder = write({"bot.py": '"""Answers "all"\nquestions."""\n' + ASK + extra, "env/pyvenv.cfg": "", "env/bin/x": ""})
    (folder / "env/bin/python").symlink_to(sys.executable)

    result = CliRunner().invoke(cli, ["init", str(folder)])

    assert f"reharness add '{folder}'" in result.output
    manifest = load_manifest(folder)
    assert (manifest.name, manifest.task, manifest.entrypoint) == ("My-agent", 'Answers "all" questions.', "bot:ask")
    assert (manifest.sandbox.python, manifest.executor.model) == ("env/bin/python", "openai/gpt-4o")
    assert list(manifest.executor.routes) == ["text-embedding-3-small"]
    assert manifest.executor.api_base is None, "only the owner may decide where a key is sent"
    assert "list them under [[effects]]: bot:send_invoice" in result.output
    assert '# SHOP_REGION = ""' in (folder / "harness.toml").read_text()
    assert len(read_cases(folder / manifest.cases, manifest.scorer)) >= 1
    assert not (tmp_path / "ran").exists()


def test_a_function_of_several_arguments_in_a_subfolder_runs_unchanged(write, model):
    bot = """\
import os
from llm import ask

KEY = os.environ["ACME_API_KEY"]

def reply(message, user):
    return ask(f"{user}: {message}")
"""
    folder = write({"app/bot.py": bot, "app/llm.py": ASK})
    assert init(folder, api_base=model.url).protection.editable == {"app/bot.py", "app/llm.py"}
    (folder / "cases.jsonl").write_text('{"input": {"message": "Hi", "user": "ana"}, "expected": "ok"}')
    CliRunner().invoke(cli, ["add", str(folder)])
    assert "Scored 1" in CliRunner().invoke(cli, ["doctor"]).output
    assert model.prompts[-1] == "ana: Hi"


def test_a_model_that_is_named_in_a_settings_file_is_a_stated_guess(write):
    settings = "embedding_model: gemini-embedding-001\nmodel: claude-haiku-4-5\n"
    draft = init(write({"core.py": TRIAGER, "settings.yaml": settings, "cars.json": '{"model": "X5"}'}))
    assert draft.manifest.executor.model == "anthropic/claude-haiku-4-5"
    assert draft.to_check == ["The model is a guess, from settings.yaml."]


@pytest.mark.parametrize("entrypoint", ["core:Triager", "core:Triager.clasify"])
def test_a_class_needs_a_method_that_it_has(write, entrypoint):
    with pytest.raises(ReharnessError, match=r"is no function.*Found: core:Triager\.classify\.$"):
        init(write({"core.py": TRIAGER}), entrypoint)


def test_a_bare_name_on_a_server_of_your_own_gets_its_provider(write, model):
    folder = write({"bot.py": ASK})
    CliRunner().invoke(cli, ["init", str(folder), "--model", "llama3:8b", "--api-base", model.url])
    assert load_manifest(folder).executor.model == "openai/llama3:8b"


def test_init_overwrites_nothing(write):
    folder = write({"bot.py": ASK, "cases.csv": "input,expected\na,b\n"})
    assert init(folder).written == ["harness.toml"]
    assert load_manifest(folder).cases == "cases.csv"
    with pytest.raises(ReharnessError, match="exists, so nothing was written"):
        init(folder, model="openai/other")
    assert load_manifest(folder).executor.model == "openai/gpt-4o"


def test_without_an_agent_init_says_how_to_name_one(write):
    folder = write({"rules.py": "def decide(request): return 'no'", "old.py": "print 'hi'"})
    with pytest.raises(ReharnessError, match=r"No agent was found. Pass --entrypoint.*could not be parsed: old.py"):
        init(folder)
    with pytest.raises(ReharnessError, match="'rules:decid' is no function"):
        init(folder, "rules:decid")
    with pytest.raises(ReharnessError, match="api_base"):
        init(folder, "rules:decide", api_base="localhost")
    assert sorted(path.name for path in folder.iterdir()) == ["old.py", "rules.py"]
    draft = init(folder, "rules.py:decide")
    assert draft.manifest.entrypoint == "rules:decide"
    assert "No model's name was found" in draft.to_check[0]


@pytest.mark.parametrize(
    ("body", "sound"),
    [
        ("if interrupt('OK?') == 'yes':\n  pay(1)", True),
        ("for call in calls:\n  said = interrupt(call)[0]\n  if said: pay.invoke(call)", True),
        ("model.bind_tools([pay])\n if not interrupt('OK?'): return\n billing.pay(1)", True),
        ("said = interrupt(calls)\n for call in calls: pay(call)", False),
        ("said = interrupt(calls)\n return [pay(call) for call in calls]", False),
        ("said = interrupt(calls)\n pay(1)\n pay(2)", False),
        ("if small or interrupt('OK?'):\n  pay(1)", False),
        ("if large:\n  interrupt('OK?')\n pay(1)", False),
        ("pay(1)\n interrupt('OK?')", False),
        ("ToolNode([pay])\n if interrupt('OK?'): pay(1)", False),
        ("interrupt('OK?')", False),
    ],
)
def test_an_interrupt_is_a_guard_only_where_each_call_has_its_own(body, sound):
    graph = project({"graph.py": f"from langgraph.types import interrupt\ndef act(calls):\n {body}\n"})
    assert always_pauses_before("pay", list(graph.modules.values())) is sound
