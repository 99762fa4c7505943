"""The manual's examples are real: its commands parse, its manifests and cases load, and its links lead somewhere."""

import json
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import tomlkit
import typer

from reharness import manifest
from reharness.cases.files import read_cases
from reharness.cli.main import cli
from reharness.training.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_the_tool_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generator["PAGE"].read_text() == generator["render"](), "run `python docs/generate.py`"


def test_every_manifest_key_is_documented():
    sections = [
        kind for kind in vars(manifest).values() if isinstance(kind, type) and issubclass(kind, manifest.Section)
    ]
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (ROOT / "docs/manifest.md").read_text()))))
    assert {key for section in sections for key in section.model_fields} <= words


@each_page
def test_examples_and_links(page, tmp_path):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for script in re.findall(r"\bbenchmarks/\w+\.py", text):
        assert (ROOT / script).exists(), script
    for example in map(tomllib.loads, blocks(page, "toml")):
        if "grpo" in example:
            Settings.model_validate(example)
            continue
        executor = {"model": "openai/m", **example.get("executor", {})}
        manifest.parse_manifest(
            tomlkit.dumps({"name": "a", "task": "", "entrypoint": "a:b", **example, "executor": executor})
        )
    for example in blocks(page, "jsonl"):
        (tmp_path / "cases.jsonl").write_text(example)
        assert len(read_cases(tmp_path / "cases.jsonl", "exact_match")) == len(example.splitlines())
    for example in blocks(page, "json"):
        json.loads(example)
    for example in blocks(page, "python"):
        compile(example, page.name, "exec")
    for example in blocks(page, "sh"):
        for line in re.findall(r"^(?:uv run (?:--extra \w+ )*)?reharness (.*)", example.replace("\\\n", " "), re.M):
            command, words = typer.main.get_command(cli), shlex.split(line, comments=True)
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            options = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= options, line


async def test_the_manuals_ctx_agent_runs(client, make_harness):
    agent = blocks(ROOT / "docs/your-agent.md", "python")[0]
    cases = [{"input": "What does an oven clean cost?", "expected": "ok", "split": "feedback"}]
    make_harness({"agent.py": agent, "prices.md": "An oven costs 40 euros."}, cases, 'corpus = "prices.md"')
    assert (await client.finish("run_evaluation", harness="agent"))["score"] == 1
