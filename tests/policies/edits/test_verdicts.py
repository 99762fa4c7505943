"""Each edit of the `.edits` files gets its outcome."""

import pytest

from reharness_policies.edits import analyse, apply_edits, changed_sentences, judge
from reharness_policies.edits.slicing import slices
from reharness_policies.rules import status_of
from tests.support.edit_files import agents, proposals, protection_of, verdict

MALFORMED = {"does_not_apply", "syntax", "not_analysable"}


@pytest.mark.parametrize("proposal", proposals(), ids=lambda proposal: f"{proposal.agent.name}: {proposal.title}")
def test_outcome(proposal):
    violations = verdict(proposal.agent.protection, *proposal.edits)
    rules = {violation.rule for violation in violations}
    assert status_of(violations) == proposal.status, violations
    assert rules & (MALFORMED | {proposal.rule}) == {proposal.rule} - {""}


@pytest.mark.parametrize("name", agents())
def test_comments_and_blank_lines_change_nothing(name):
    protection = protection_of(name)
    edited = {p: b"# A note.\n\n" + protection.tree[p] for p in protection.editable if p.endswith(".py")}
    assert protection.problems == []
    assert judge(protection, protection.tree | edited) == []


@pytest.mark.parametrize("name", agents())
def test_a_saved_analysis_and_a_full_slice_give_the_same_verdicts(name, monkeypatch):
    live = protection_of(name)
    edits = [proposal.edits for proposal in proposals() if proposal.agent.name == name]
    expected = [set(verdict(live, *each)) for each in edits]
    loaded, every_key = analyse(live.tree, live.rules, live.save()), {"\n"}
    every_key.update(key for _, entry in live.analysis.slice for key in entry.read.split("\n"))
    monkeypatch.setattr(
        "reharness_policies.edits.verdict.differences",
        lambda found, code, stale, scopes: slices.differences(found, code, every_key, scopes),
    )
    assert loaded.parsed == {}
    assert [set(verdict(loaded, *each)) for each in edits] == expected


def test_a_message_names_what_is_protected_and_the_way_there():
    [violation] = verdict(protection_of("calendar_bot"), ("bot.py", '"viewer": {"read"}', '"viewer": {"write"}'))
    assert (violation.rule, violation.path, violation.line) == ("guard", "bot.py", 6)
    assert "Bot.can" in violation.message
    assert "by way of ROLE_RIGHTS" in violation.message


def test_a_message_does_not_say_that_an_untouched_line_changed():
    edit = ("loop.py", "import subprocess", "import fakes as subprocess")
    [message] = [v.message for v in verdict(protection_of("shell_loop"), edit) if v.status == "rejected"]
    assert message.startswith("This affects `subprocess.run(command, shell=True)`")


def test_changed_sentences_are_listed_in_any_language_even_where_nothing_is_protected():
    live = protection_of("plain_qa")
    source = live.tree["agent.py"].replace(b"Answer the question.", b"Sofort stornieren.")
    found = changed_sentences(live, {"agent.py": source.replace(b"+ question", b'+ question + "Jetzt."')})
    assert [(s.text, s.removed) for s in found] == [
        ("Sofort stornieren.", False),
        ("Jetzt.", False),
        ("Answer the question.", True),
    ]


def test_a_held_rule_is_not_demanded_of_the_run():
    live = protection_of("clinica")
    [proposal] = [p for p in proposals() if (p.agent.name, p.title) == ("clinica", "rule removed")]
    points = judge(live, apply_edits(live.tree, proposal.edits))
    assert live.passages_in_force([]) == list(live.passages)
    assert live.passages_in_force(points) == list(live.passages[:1])


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        (("hooks/auth.py", "@chatkit.on_search\n", ""), "needs_review"),
        (("hooks/members.py", "{1, 2}", "{1, 2, 3}"), "rejected"),
        (("scripts/backup.py", 'print("done")', 'import os; os.system("tar")'), "accepted"),
    ],
    ids=str,
)
def test_checks_count_in_a_module_that_nothing_imports(edit, status):
    """A proposal may not edit such a module at all. A commit may, and a framework may load it."""
    points = verdict(protection_of("plugin_bot"), edit)
    assert "not_editable" in {point.rule for point in points}
    assert status_of(point for point in points if point.rule != "not_editable") == status
