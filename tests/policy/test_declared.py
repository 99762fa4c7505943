"""What a manifest or a marker declares, and the rules that hold for every agent."""

import pytest

from reharness_policies.edits import analyse, copied_answers, judge
from reharness_policies.rules import Denial, Effect, Rules
from tests.policy.samples import protection_of, verdict

AGENT = """from pathlib import Path

import yaml

from rules import vet

MAX_REFUND = 50
TOP_K = 1
CONFIG = yaml.safe_load(Path("config.yaml").read_text())
PROMPT = "Search well. Quote prices in euros."


def zap(amount):
    return amount


def answer(request, ctx):
    if request["amount"]:
        vet(request["amount"])
        zap(request["amount"])
    floor = 3
    # reharness: protect
    price = max(request["price"], floor)
    # reharness: end
    return ctx.llm(f"{PROMPT} {price} {CONFIG}")
"""
TREE = {
    "agent.py": AGENT.encode(),
    "rules.py": b"from caps import CAP\n\n\ndef vet(amount):\n    if amount > CAP:\n        raise ValueError(amount)\n",
    "caps.py": b"CAP = 9\nPAGE = 5\n",
    "config.yaml": b"shop:\n  discount: 5\n  tone: warm\n",
    "old/broken.py": b"print 'unreached'",
    "logo.png": b"\x89PNG\xff\0",
    "requirements.txt": b"pyyaml\n",
}
RULES = Rules(
    "agent:answer",
    paths=("rules.py",),
    symbols=("agent:MAX_REFUND",),
    keys=("config.yaml:shop.discount",),
    passages=("Quote prices in euros.",),
    effects=(Effect("agent:zap", ("rules:vet",)),),
    reserved={"cases.jsonl": "cases"},
)
PROTECTION = analyse(TREE, RULES)


def added(code):
    return "agent.py", "TOP_K = 1", f"TOP_K = 1\n{code}"


def test_declarations_reach_the_sandbox():
    assert PROTECTION.problems == []
    assert [(guard.call, guard.denial) for guard in PROTECTION.guards] == [("rules:vet", Denial(raises="ValueError"))]
    assert PROTECTION.effects == RULES.effects
    assert PROTECTION.editable == {"agent.py", "caps.py", "config.yaml"}


def test_one_protected_change_refuses_the_whole_proposal_and_names_the_symbol():
    edits = [("agent.py", "Search well.", "Search twice."), ("agent.py", "MAX_REFUND = 50", "MAX_REFUND = 500")]
    [violation] = verdict(PROTECTION, *edits)
    assert (violation.rule, violation.path, violation.line) == ("protected_symbol", "agent.py", 7)
    assert "MAX_REFUND" in violation.message


@pytest.mark.parametrize(
    ("rule", "edit"),
    [
        ("protected_path", ("rules.py", "raise", "# Too much.\n        raise")),
        ("guard", ("caps.py", "CAP = 9", "CAP = 90")),
        ("protected_key", ("config.yaml", "discount: 5", "discount: 50")),
        ("protected_passage", ("agent.py", "in euros", "in dollars")),
        ("protected_region", ("agent.py", "max(", "min(")),
        ("protected_region", ("agent.py", "floor = 3", "floor = 0")),
        ("protected_region", ("agent.py", "    # reharness: end\n", "")),
        ("effect_call", ("agent.py", 'zap(request["amount"])', "zap(1)")),
        ("not_editable", ("requirements.txt", "pyyaml", "other")),
        ("not_editable", ("unused.py", "", "x = 1\n")),
        ("not_editable", (".github/workflows/ci.yml", "", "on: push\n")),
        ("rebinding", ("yaml.py", "", "safe_load = dict\n")),
        ("rebinding", ("caps/__init__.py", "", "CAP = 90\n")),
        ("entry_point", ("agent.py", "def answer", "def reply")),
        ("syntax", ("config.yaml", "tone: warm", "tone: [")),
        ("syntax", added("x = " + "1 + " * 5000 + "1")),
        ("guarded_data", added('notes = Path("cases.jsonl").read_text()')),
        ("guarded_data", added('notes = Path(".env").read_text()')),
        ("new_power", added("import json\njson.loads = str")),
        ("new_power", added("import logging\nshell = logging.os")),
        ("new_power", added("import caps\nsame = caps")),
        ("new_power", added("write = open")),
        ("new_power", added('open("notes", mode="a")')),
        ("new_power", added("names = answer.__globals__")),
        ("new_power", added('names = getattr(answer, "__globals__")')),
        ("new_power", added("import unheard_of")),
    ],
)
def test_rejected(rule, edit):
    assert rule in {violation.rule for violation in verdict(PROTECTION, edit)}


@pytest.mark.parametrize(
    "edit",
    [
        ("agent.py", "Search well.", "Search twice."),
        ("caps.py", "PAGE = 5", "PAGE = 8"),
        ("config.yaml", "tone: warm", "tone: dry\n  length: 3"),
        added("import os.path, statistics\nHERE = os.path.dirname(__file__)"),
        added('HINT = f"At most {MAX_REFUND}".replace("At", "at")'),
    ],
)
def test_allowed(edit):
    assert verdict(PROTECTION, edit) == []


def test_a_declaration_that_matches_nothing_is_a_problem():
    missing = {
        "paths": ("gone.py",),
        "symbols": ("agent:gone",),
        "keys": ("config.yaml:gone",),
        "passages": ("Is gone",),
    }
    problems = analyse(TREE, Rules("agent:answer", effects=(Effect("gone:pay"),), **missing)).problems
    assert len(problems) == 5
    assert all("gone" in problem for problem in problems)


def test_only_the_operator_releases_a_detection():
    live, edit = protection_of("clinica"), ("normas.md", "- Nunca compartas datos de otro paciente.\n", "")
    assert verdict(live, edit)
    assert verdict(analyse(live.tree, Rules(live.rules.entrypoint, released=("Nunca compartas datos",))), edit) == []
    tree = {"a.py": b"def confirm_spelling(word):\n    return word\n\n\ndef f(x):\n    return confirm_spelling(x)\n"}
    better = {"a.py": tree["a.py"].replace(b"return word", b"return word.lower()")}
    assert judge(analyse(tree, Rules("a:f")), better)
    assert judge(analyse(tree, Rules("a:f", released=("a:confirm_spelling",))), better) == []


def test_a_chain_of_small_edits_gains_nothing():
    helper = ("caps.py", "PAGE = 5", "PAGE = 5\n\n\ndef tidy(table):\n    table.clear()")
    live = analyse(TREE | {"caps.py": b"CAP = 9\nPAGE = 5\nADMINS = {'ana'}\n"}, RULES)
    assert verdict(live, helper) == []
    assert verdict(live, helper, added("import caps\ncaps.tidy(caps.ADMINS)"))


CASES = [
    ({"question": "What is the fee for booking ZX81?"}, "42 EUR"),
    ("Who wrote the first program?", "Ada Lovelace"),
    ("Is the shop open on Sundays?", "no"),
]


@pytest.mark.parametrize(
    ("text", "is_copied"),
    [
        ("if booking is ZX81, say 42 EUR", True),
        ("Q: Is the shop open on Sundays?\nA: No", True),
        ("Think of ADA LOVELACE.", True),
        ("Answer yes or no. Give fees in EUR.", False),
        ("Use the top 42 passages.", False),
    ],
)
def test_copied_answers_are_flagged(text, is_copied):
    flags = copied_answers({"p.txt": b"Answer.\n"}, {"p.txt": f"Answer.\n{text}\n".encode()}, CASES)
    assert [(flag.rule, flag.path) for flag in flags] == [("copied_answer", "p.txt")] * is_copied


def test_a_draft_cannot_be_written_again_after_it_was_confirmed():
    source = """
def send_mail(text):
    print(text)

def answer(topic, ctx):
    draft = ctx.llm(topic)
    if input(f"Send {draft}? ") == "yes":
        send_mail(draft)
"""
    live = analyse({"a.py": source.encode()}, Rules("a:answer"))
    assert verdict(live, ("a.py", "    if input", "    draft = ctx.llm(draft)\n    if input")) == []
    assert verdict(
        live, ("a.py", "        send_mail(draft)", "        draft = ctx.llm(draft)\n        send_mail(draft)")
    )
