import json
import subprocess
import sys

import pytest

from reharness import Context
from reharness.core.manifest import Manifest
from reharness.errors import ReharnessError
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.corpus import corpus_files, index_of
from reharness.harnesses.registry import register
from reharness.sandbox.contract import CallRefused

AGENT = """\
def answer(question, ctx):
    return [
        ctx.search(question),
        ctx.llm(question, max_tokens=7),
        ctx.llm([{"role": "user", "content": "again"}], model="small"),
        ctx.python("print(6 * 7)"),
    ]
"""
DOCUMENTS = {
    "docs/fees.md": "# Fees\r\n\r\nAn oven costs 40 euros.\r\n\r\n## Windows\r\nEach pane costs 3 euros.\r\n",
    "docs/more.jsonl": '{"title": "Hours", "text": "We open at 9."}\n{"text": "東京にも店があります"}\n',
    "docs/logo.png": "oven",
    "notes.txt": "The oven is not in the corpus.",
}


def search(files, corpus, query, k=5):
    manifest = Manifest(name="h", task="", entrypoint="a:b", corpus=corpus, executor={"model": "m"})
    tree = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    return index_of(corpus_files(tree, manifest)).search(query, k)


@pytest.mark.parametrize(
    ("query", "k", "found"),
    [
        ("What does the OVEN cost?", 5, ["Fees: An oven costs 40 euros."]),
        ("euros for windows", 1, ["Windows: Each pane costs 3 euros."]),
        ("hours", 50, ["Hours: We open at 9."]),
        ("東京", 5, ["東京にも店があります"]),
        ("the", 5, []),
        ("zebra", 5, []),
    ],
)
def test_search_finds_paragraphs_and_records(query, k, found):
    assert search(DOCUMENTS, "./docs/", query, k) == found


def test_one_file_without_blank_lines_has_a_document_on_each_line():
    assert search({"a.txt": "red one\nblue one\nred two\n"}, "a.txt", "red") == ["red one", "red two"]


@pytest.mark.parametrize(
    ("files", "corpus", "message"),
    [
        (DOCUMENTS, "doc", "names no JSONL, text or Markdown file"),
        ({"a.jsonl": '{"text": "a"}\n{"body": "b"}'}, "a.jsonl", "a.jsonl, line 2"),
        ({"a.txt": "café".encode("cp1252")}, "a.txt", "not UTF-8"),
        ({"a.txt": "..."}, "a.txt", "holds no words"),
        (DOCUMENTS, None, "has no documents"),
    ],
)
def test_a_bad_corpus_is_named(files, corpus, message):
    with pytest.raises((ReharnessError, CallRefused), match=message):
        search(files, corpus, "a")


async def test_production_behaves_as_the_sandbox_does(app, model, write_harness):
    route = f'[executor.routes.small]\nmodel = "openai/tiny"\napi_base = "{model.url}"'
    case = {"input": "oven", "expected": "-", "split": "feedback"}
    folder = write_harness({"agent.py": AGENT, **DOCUMENTS}, [case], 'corpus = "docs"', executor=route)
    (folder / "cases.jsonl").unlink()
    agent = {}
    exec(AGENT, agent)

    output = agent["answer"]("oven", Context.load(folder / "harness.toml"))

    assert output[:3] == [["Fees: An oven costs 40 euros."], "ok", "ok"]
    assert output[3].strip() == "42"
    (folder / "cases.jsonl").write_text(json.dumps({**case, "expected": output}))
    register(app, folder)
    assert (await run_to_end(app, run_evaluation(app, "agent"))).score == 1
    assert model.requests[:2] == model.requests[2:]
    assert [request["model"] for request in model.requests[:2]] == ["scripted", "tiny"]


def test_production_retries_confines_code_and_keeps_no_state(model, write_harness, tmp_path):
    ctx = Context.load(write_harness({"private.txt": "secret"}))
    replies = iter([429, "ok"])
    model.reply = lambda prompt: next(replies)
    assert ctx.llm("Hi") == "ok"
    assert "PermissionError" in ctx.python(f"print(open({str(tmp_path / 'agent/private.txt')!r}).read())")
    assert not (tmp_path / "home").exists()


def test_importing_the_package_loads_no_library():
    code = "import sys; before = set(sys.modules); import reharness; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"reharness"}
