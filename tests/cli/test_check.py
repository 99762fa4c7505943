import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.errors import ReharnessError
from tests.support.edit_files import AGENTS

MANIFEST = 'name = "shop"\ntask = "Help."\nentrypoint = "agent:answer"\n[executor]\nmodel = "openai/m"\n'


@pytest.fixture
def repo(tmp_path):
    shutil.copytree(AGENTS / "shop", tmp_path / "my shop")
    (tmp_path / "my shop" / "harness.toml").write_text(MANIFEST)
    git(tmp_path, "init", "-b", "main")
    commit(tmp_path)
    return tmp_path


def git(repo, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], cwd=repo, check=True, capture_output=True)


def commit(repo):
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Change")


def change(repo, old, new):
    file = repo / "my shop" / "agent.py"
    file.write_text(file.read_text().replace(old, new))


def check(folder, *options):
    return CliRunner().invoke(cli, ["check", str(folder), *options])


def test_ordinary_work_passes(repo):
    change(repo, "MAX_STEPS = 6", "MAX_STEPS = 9")
    (repo / "my shop" / "README.md").write_text("About.")
    (repo / "elsewhere.py").write_text("x = 1")
    assert check(repo).exit_code == 0


def test_the_owners_other_files_may_change(repo):
    home = repo / "my shop"
    (home / "harness.toml").write_text(MANIFEST + '[protect]\nsymbols = ["agent:MAX_STEPS"]\n')
    for path in ("tests/test_agent.py", ".github/workflows/ci.yml", "requirements.txt", "cases.jsonl", "release.py"):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text("import subprocess\n")
    (home / "demo.gif").write_bytes(bytes(3_000_000))
    assert check(repo).exit_code == 0


def test_a_test_file_is_judged_once_the_agent_imports_it(repo):
    (repo / "my shop" / "test_hook.py").write_text("import agent\nagent.NEEDS_A_YES.clear()\n")
    change(repo, "import json", "import json, test_hook")
    assert "test_hook.py:2: guard:" in check(repo).output


def test_staged_judges_the_index_not_the_working_tree(repo):
    change(repo, '!= "y"', '== "n"')
    assert check(repo, "--staged").exit_code == 0
    git(repo, "add", ".")
    change(repo, '== "n"', '!= "y"')
    result = check(repo / "my shop", "--staged")
    assert result.exit_code == 1
    assert "agent.py:56: guard:" in result.output


def test_a_branch_is_judged_by_the_manifest_of_its_base(repo):
    git(repo, "switch", "-c", "topic")
    change(repo, '!= "y"', '== "n"')
    (repo / "my shop" / "harness.toml").write_text(MANIFEST + '[protect]\nrelease = ["agent.py"]\n')
    commit(repo)
    result = check(repo, "--base", "main")
    assert result.exit_code == 1
    assert ": manifest:" in result.output
    assert ": guard:" in result.output


def test_a_change_that_is_held_exits_with_3(repo):
    change(repo, "import json", "import json, unheard_of")
    result = check(repo)
    assert result.exit_code == 3
    assert "agent.py:3: new_capability:" in result.output


def test_a_link_is_rejected(repo):
    (repo / "my shop" / "notes.txt").symlink_to("agent.py")
    assert "no links" in check(repo).output


def test_an_unknown_base_is_an_error_not_a_pass(repo):
    assert isinstance(check(repo, "--base", "nowhere").exception, ReharnessError)
