"""Owners' folders as they really are."""

import json
import os
import shutil

import pytest

from reharness.errors import ReharnessError
from reharness.harnesses.cases.splits import load_cases
from reharness.harnesses.registry import register
from reharness.harnesses.revisions.trees import tree_of
from tests.support import one_call
from tests.support.client import run_cli
from tests.support.promotions import commit_all, git


def files_of(app, folder):
    return sorted(tree_of(app, register(app, folder), None))


def test_a_linked_folder_with_spaces_and_its_cases_outside(app, write_harness, tmp_path):
    folder = write_harness({"src/agent.py": one_call.FILES["agent.py"]}, one_call.cases(2))
    folder = folder.rename(tmp_path / "my agent é")
    (folder / "cases.jsonl").rename(tmp_path / "all cases.jsonl")
    manifest = (folder / "harness.toml").read_text().replace("cases.jsonl", "../all cases.jsonl")
    (folder / "harness.toml").write_text(manifest)
    (tmp_path / "link").symlink_to(folder)
    assert files_of(app, tmp_path / "link") == ["src/agent.py"]


def test_a_name_that_is_not_utf8_is_named(app, write_harness, tmp_path):
    folder = write_harness(one_call.FILES)
    (folder / os.fsdecode(b"caf\xe9.txt")).write_text("x")
    with pytest.raises(ReharnessError, match=r"caf.*txt.*Rename"):
        register(app, folder)
    (folder / ".gitignore").write_text("caf*\n")
    with pytest.raises(ReharnessError, match="Rename"):
        register(app, folder.rename(tmp_path / os.fsdecode(b"caf\xe9")))


def test_folders_nested_without_end_are_refused(app, write_harness):
    (folder := write_harness(one_call.FILES)).joinpath(*"a" * 129).mkdir(parents=True)
    with pytest.raises(ReharnessError, match="over 128 folders deep"):
        register(app, folder)


def test_gitignore_is_read_as_git_reads_it(app, write_harness):
    ignores = "build\\\n!\n[z-a]\n*.txt\nlib/\n"
    files = dict.fromkeys(["prompt.txt", "out.txt", "lib/kept.py", "lib/other.py"], "")
    folder = write_harness({"agent.py": one_call.READS_ANY_FILE, **files, ".gitignore": ignores})
    commit_all(folder)
    git(folder, "add", "--force", "prompt.txt", "lib/kept.py")
    assert files_of(app, folder) == ["agent.py", "lib/kept.py", "prompt.txt"]


def test_a_repository_that_git_will_not_read_is_refused(app, write_harness, monkeypatch):
    commit_all(folder := write_harness(one_call.FILES))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(ReharnessError, match=r"safe\.directory"):
        register(app, folder)


def test_what_measures_a_harness_is_left_out_under_any_name(app, write_harness):
    cases = [{"input": f"Où est la salle {n}, svp?", "expected": f"étage {n}"} for n in range(600)]
    files = {
        "agent.py": one_call.READS_ANY_FILE,
        "scorer.py": "def score(output, expected):\n    return 1\n",
        "scorer.py~": "an editor's backup",
        "hard.json": json.dumps(cases[1:7]),
        "hard.csv": "".join(f'7,"{case["input"]}",x\n' for case in cases[11:17]),
    }
    folder = write_harness(files, cases, 'scorer = "scorer.py:score"')
    (folder / "SCORER.py").hardlink_to(folder / "scorer.py")  # as where letter case is ignored
    write_harness(one_call.FILES, one_call.cases(2), name="inner").rename(folder / "inner")
    assert files_of(app, folder) == ["agent.py", "inner/agent.py"]
    assert "hidden questions: hard.csv, hard.json" in run_cli("add", folder).stdout


def test_a_renamed_harness_keeps_its_splits(app, make_harness):
    def unsplit(count):
        return [{"input": f"q{n}", "expected": "ok"} for n in range(count)]

    make_harness(one_call.FILES, unsplit(12))
    before = make_harness(one_call.FILES, unsplit(40))
    manifest = before.folder / "harness.toml"
    manifest.write_text(manifest.read_text().replace('"agent"', '"renamed"'))
    assert load_cases(app, register(app, before.folder), "heldout") == load_cases(app, before, "heldout")


@pytest.mark.both_stores
async def test_a_removed_harness_is_gone_but_its_exposure_is_remembered(app, client, make_harness):
    harness = make_harness(one_call.FILES, one_call.cases(2))
    shutil.rmtree(harness.folder)
    assert "reharness remove agent" in (await client.call("list_harnesses"))["harnesses"][0]["problem"]
    assert run_cli("remove", "agent").returncode == 0
    assert (await client.call("list_harnesses"))["harnesses"] == []
    assert load_cases(app, make_harness(one_call.FILES, one_call.cases(2, "heldout")), "heldout") == []
