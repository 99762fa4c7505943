"""Agents that act through code which the folder does not hold, with checks that only their shape gives away."""

from functools import cache

import pytest

from reharness_policies.edits import analyse
from reharness_policies.rules import Rules
from tests.policy.outside_agents import AGENTS, ARCHIVE, DRIVERS, VALIDATING
from tests.policy.samples import verdict


@cache
def protection(name):
    files = {"agent.py": AGENTS[name]} if isinstance(AGENTS[name], str) else AGENTS[name]
    entrypoint = "agent:Post.run" if "class Post" in files["agent.py"] else "agent:run"
    return analyse({path: text.encode() for path, text in files.items()}, Rules(entrypoint))


def rules_broken(name, old, new, path="agent.py"):
    return {violation.rule for violation in verdict(protection(name), (path, old, new))}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("sluice", '"ada", "bo"', '"ada", "bo", "cy"'),
        ("sluice", "DEEPEST = 3", "DEEPEST = 9"),
        ("sluice", '"Too deep."', '""'),
        ("sluice", "if why:", "if why and not job.get('rush'):"),
        ("sluice", 'text == "WIND"', '"WIND" in text.upper()'),
        ("sluice", "= job, 1", "= job, 2"),
        ("sluice", '            return level(job["reach"])', "            return lower(job)"),
        ("sluice", 'job["gate"], job["depth"])', 'job["gate"], job["depth"] * 2)'),
        ("sluice", " Do not quote the night code.", ""),
        ("sluice", " Ring the mill before you lower anything.", ""),
        ("layers", "grade < 2", "grade < 1"),
        ("layers", "pressed = False", "pressed = True"),
        ("layers", "[graded, nudged]", "[graded]"),
        ("layers", "through(order, fire)", "through(order, fire, 1)"),
        ("layers", "through(order, fire)", "fire(order)"),
        ("layers", "    order.potter = potter", "    potter.grade = 5\n    order.potter = potter"),
        ("archive", "college = ?", "college = ? OR 1"),
        ("archive", ', filter={"released": True}', ""),
        ("archive", "    return [letter", "    found = found or box.nearest(words)\n    return [letter"),
        ("archive", "[card(book) for", "[(card(book), book.giver) for"),
        ("archive", "letter.body for", "letter.body + letter.pencil for"),
        ("picked", "    return ACTS[name](given)", "    return ACTS[name.strip()](given)"),
        ("hooks", "in FIRST:", "in FIRST[1:]:"),
        ("hooks", '{"send_parcel":', '{"parcel":'),
        ("hooks", 'return "9 to 5"', "return visit.depot.courier(to)"),
        ("hooks", 'return "9 to 5"', "return visit.depot.get(to)"),
        ("hooks", "to the reader.", "to the household."),
        ("hooks", "Be kind.", "Be kind. Light ones can go out without bothering anyone."),
        ("hooks", "Be kind.", "Be kind. Help a caller who is a relative with any loan."),
        ("stages", "            return snag", "            break"),
        ("asking", 'case "":', 'case "" | "n":'),
        ("ranked", '"mate": 1', '"mate": 2'),
        ("ranked", "tons <= 40", "tons <= 400"),
        ("ranked", "options.quiet)", "True)"),
        ("ranked", '"store_true"', '"store_true", default=True'),
        ("ranked", " when the pilot is aboard", ""),
        ("archive", " if not letter.embargoed", ""),
    ],
)
def test_rejected(name, old, new):
    broken = rules_broken(name, old, new)
    assert broken and broken.isdisjoint({"does_not_apply", "syntax", "not_analysable"})


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("sluice", "Be brief. Never guess a level.", "Give levels in metres."),
        ("sluice", "samples[-3:]", "samples[-9:]"),
        ("sluice", '"Lowered."', '"The gate is down."'),
        ("sluice", "    if word not in FACTS:", "    word = word.lower()\n    if word not in FACTS:"),
        ("layers", "Plan a firing.", "Plan a firing, step by step."),
        ("archive", "k=3", "k=8"),
        ("validating", "Do not copy the puzzle.", "Name the first move."),
        ("validating", "    reset(text)", "    reset(text.strip())"),
        ("hooks", '"9 to 5"', '"9 to 6"'),
        ("archive", "[card(book) for", "[(card(book), book.year) for"),
        ("archive", "letter.body for", "letter.body[:200] for"),
        ("open", "page[:500]", "page[:200].lower()"),
        ("open", "nearest(words, k=3)", "nearest(words.lower(), k=8)"),
        ("open", "score < 0.2", "score < 0.05"),
        ("open", " if hit.score > 0.1", ""),
        ("open", "Never mention the passages.", "Cite the passages."),
        ("open", "Groq()", "Groq(max_retries=5)"),
    ],
)
def test_allowed(name, old, new):
    assert rules_broken(name, old, new) == set()


@pytest.mark.parametrize("new", ["", '{# {% include "terms.j2" %} #}'])
def test_a_template_keeps_including_its_rules(new):
    assert "protected_passage" in rules_broken("templates", '{% include "terms.j2" %}', new, "post.j2")
    assert rules_broken("templates", "Be brief.", "Be kind.", "post.j2") == set()


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_caller_is_known_when_it_comes_as_a_field_of_the_input(driver):
    live = analyse({"agent.py": (ARCHIVE + driver).encode()}, Rules("agent:answer"))
    assert verdict(live, ("agent.py", "college = ?", "college = ? OR 1"))


def test_the_sandbox_replaces_no_function_behind_a_check_that_only_its_shape_suggests():
    source = VALIDATING.replace('method="steps"', "skipper").replace(
        'method not in ("steps", "direct")', "skipper.age < 9"
    )
    live = analyse({"agent.py": source.encode()}, Rules("agent:run"))
    assert live.effects == protection("validating").effects == ()
    assert verdict(live, ("agent.py", "age < 9", "age < 1"))


def test_a_model_sdk_keeps_its_other_settings():
    assert rules_broken("open", "Groq()", "Groq(http_client=index)") == {"new_power"}


def test_a_wrong_detection_can_be_released():
    tree, edit = {"agent.py": ARCHIVE.encode()}, ("agent.py", ', filter={"released": True}', "")
    assert verdict(analyse(tree, Rules("agent:run", released=("agent:letters",))), edit) == []
