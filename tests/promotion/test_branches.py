"""A change cannot alter the base that it is compared with."""

import pytest

from reharness.errors import ReharnessError
from reharness.harnesses.revisions.trees import tree_of
from reharness.promotion.branches.workspace import open_workspace
from tests.support.promotions import AGENT, cases, commit_all, git

SANDBOX = '[sandbox]\ndata = ["data"]\npython = ".venv/bin/python"'


@pytest.fixture
def folder(write_harness, tmp_path):
    folder = write_harness({"agent.py": AGENT, "data/fees.txt": "5"}, cases(2, "feedback"), SANDBOX)
    (tmp_path / ".gitignore").write_text("home\n")
    commit_all(tmp_path)
    return folder


def test_a_change_s_git_attributes_do_not_rewrite_the_base(folder):
    (folder / ".gitattributes").write_text("*.py text eol=crlf\n")
    with open_workspace(folder, "main", held=False) as workspace:
        assert tree_of(workspace.app, workspace.harness, None)["agent.py"] == AGENT.encode()


@pytest.mark.parametrize("path", ["data/fees.txt", "data/more.txt", ".venv/lib/sitecustomize.py"])
def test_a_change_to_what_both_sides_share_is_not_measured(folder, path):
    for name in (path, "data/index.bin", "database.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("6")
    git(folder, "add", path, "database.txt")
    with pytest.raises(ReharnessError, match=f"edits {path}, which both"), open_workspace(folder, "main", held=False):
        pass


def test_data_that_git_does_not_track_is_no_part_of_the_change(folder):
    (folder / "data/index.bin").write_text("built here")
    with open_workspace(folder, "main", held=False) as workspace:
        assert len(workspace.cases) == 2
