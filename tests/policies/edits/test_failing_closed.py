"""What the analysis cannot do never becomes an acceptance."""

import pytest

from reharness_policies.edits import analyse, judge
from reharness_policies.rules import Rules
from tests.support.edit_files import protection_of, verdict

CHAIN = "class Desk0: ...\n" + "".join(f"class Desk{n + 1}(Desk{n}): ...\n" for n in range(1500))
DEEP = f"{CHAIN}def run(question):\n    if input(Desk1500().text) == 'y':\n        Desk1500().go()\n"


def test_a_candidate_that_breaks_the_analysis_is_rejected():
    assert [(v.rule, v.status) for v in judge(protection_of("bare"), {"main.py": DEEP.encode()})] == [
        ("not_analysable", "rejected")
    ]


def test_a_live_tree_that_breaks_the_analysis_is_a_problem_and_allows_nothing():
    protection = analyse({"main.py": DEEP.encode()}, Rules("main:run"))
    assert "too deeply" in protection.problems[0]
    assert [v.rule for v in judge(protection, {"main.py": b"def run(question): ..."})] == ["not_analysable"]


def test_a_damaged_saved_analysis_is_made_again():
    live = protection_of("shop")
    assert analyse(live.tree, live.rules, live.save()[:-9]).listed == live.listed


@pytest.mark.parametrize(
    ("rule", "path", "content"),
    [("too_large", "main.py", b"#" * 2_000_001), ("path", "MAIN.py", b"")],
    ids=["size", "case"],
)
def test_a_tree_that_no_edit_could_make_is_still_judged(rule, path, content):
    protection = protection_of("bare")
    assert rule in {violation.rule for violation in judge(protection, protection.tree | {path: content})}


def test_settings_with_too_many_values_are_refused():
    protection = analyse({"main.py": b"FILE = 'site.json'\ndef run(): ...", "site.json": b"[]"}, Rules("main:run"))
    assert "over 100,000 values" in verdict(protection, ("site.json", "[]", f"[{'[1],' * 100_001}[1]]"))[0].message
