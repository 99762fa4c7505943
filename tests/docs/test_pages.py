"""What the manual names exists: links, scripts, commands and options. Its manifests and case files load."""

import re
import runpy
import tomllib

import pytest
import tomlkit
import typer

from reharness.cli.main import cli
from reharness.core import manifest
from reharness.core.training_settings import Settings
from reharness.harnesses.cases.loading import read_cases
from tests.docs.page import MANUAL, NOT_RUN, ROOT, blocks

# The examples of these further pages are not run: a benchmark takes minutes.
PAGES = [*MANUAL, *sorted((ROOT / "docs/benchmarks").glob("*.md")), ROOT / "CONTRIBUTING.md", ROOT / "SECURITY.md"]
COMMANDS = typer.main.get_command(cli)
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))


def text_of(*paths):
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def test_the_generated_references_are_current():
    for page, render in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert text_of(page) == render(), "run `python docs/generate.py`"


def test_every_manifest_key_is_documented():
    sections = [
        kind for kind in vars(manifest).values() if isinstance(kind, type) and issubclass(kind, manifest.Section)
    ]
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", text_of(ROOT / "docs/manifest.md")))))
    assert {key for section in sections for key in section.model_fields} <= words


def test_every_page_is_in_the_readme_and_fences_its_examples():
    for path in MANUAL[1:]:
        assert f"(docs/{path.name})" in text_of(MANUAL[0])
    for path in MANUAL:
        prose = re.sub(r"^```.*?^```", "", text_of(path), flags=re.M | re.S)
        assert not re.search(r"\n\n    \S", prose), f"{path.name}: fence an example, so that it is run"
    assert all(f"\n{start}" in text_of(*MANUAL) for start in NOT_RUN)


@each_page
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(path)):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], target
    for script in re.findall(r"\bbenchmarks/\w+\.py", text_of(path)):
        assert (ROOT / script).exists(), script


@each_page
def test_commands_and_options_exist(path):
    """Also those in running text, and those that no test can run."""
    for line in re.findall(r"(?:^|`|^ +)(?:uv run (?:--extra \w+ )*)?reharness ([^`#\n]+)", text_of(path), re.M):
        command, words = COMMANDS, line.split()
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
        assert set(re.findall(r"--[\w-]+", line)) <= {*options, "--help"}, line


@each_page
def test_manifests_and_case_files_load(path, tmp_path):
    for language, text in blocks(path):
        if language == "jsonl":
            (tmp_path / "cases.jsonl").write_text(text)
            assert len(read_cases(tmp_path / "cases.jsonl", "exact_match")) == len(text.splitlines())
        elif language == "toml" and "grpo" in (example := tomllib.loads(text)):
            Settings.model_validate(example)
        elif language == "toml":
            executor = {"model": "openai/m", **example.get("executor", {})}
            whole = {"name": "a", "task": "", "entrypoint": "a:b", **example, "executor": executor}
            manifest.parse_manifest(tomlkit.dumps(whole))
