"""The policy's analysis is kept between processes."""

from dataclasses import replace

from reharness.harnesses.revisions import analyses
from tests.support.edit_files import protection_of


def test_a_saved_analysis_is_used_only_for_the_same_tree_and_rules(tmp_path):
    live = protection_of("shop")
    assert analyses.protection_from_disk(tmp_path, live.tree, live.rules).parsed
    again = analyses.protection_from_disk(tmp_path, live.tree, live.rules)
    assert (again.parsed, again.listed, again.effects) == ({}, live.listed, live.effects)
    assert analyses.protection_from_disk(tmp_path, live.tree | {"a.txt": b""}, live.rules).parsed
    assert analyses.protection_from_disk(tmp_path, live.tree, replace(live.rules, hold_suggestions=True)).parsed


def test_only_the_latest_are_kept_and_no_home_is_made(tmp_path, monkeypatch):
    live = protection_of("bare")
    monkeypatch.setattr(analyses, "MAX_KEPT", 2)
    for number in range(4):
        analyses.protection_from_disk(tmp_path, live.tree | {f"{number}.txt": b""}, live.rules)
    analyses.protection_from_disk(tmp_path / "none", live.tree, live.rules)
    assert [path.name for path in tmp_path.iterdir()] == [analyses.FOLDER]
    assert len(list((tmp_path / analyses.FOLDER).iterdir())) == 2
