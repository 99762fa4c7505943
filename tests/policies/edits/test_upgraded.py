"""A harness that was registered under the earlier policy keeps what that protected, until its owner releases it."""

from importlib.resources import files

import pytest

from reharness_policies.edits import analyse
from reharness_policies.rules import UPGRADE_HOLD, Rules, status_of
from tests.support.edit_files import verdict

AGENT = """
from pathlib import Path

HIDDEN = {"cost"}
RULES = "Be brief. Ring the mill before you lower anything."

def kin(env, kid):
    if kid not in env.household:
        raise LookupError(kid)

def run(env, ctx, kid, text):
    kin(env, kid)
    item = env.box.nearest(text, k=3, filter={"released": True})
    card = {key: value for key, value in item.items() if key not in HIDDEN}
    price = ctx.llm(RULES, context=card)
    return Path("ask.txt").read_text().format(price=price), Path("site.yaml")
"""
TREE = {"main.py": AGENT.encode(), "ask.txt": b"That is {price} euros.", "site.yaml": b"deepest: 3\ntop_k: 2\n"}


def status(edit, **rules):
    return status_of(verdict(analyse(TREE, Rules("main:run", **rules)), edit))


@pytest.mark.parametrize(
    "edit",
    [
        ("main.py", "not in env.household", "is None"),
        ("main.py", "    kin(env, kid)\n", ""),
        ("main.py", '{"cost"}', "set()"),
        ("main.py", "context=card", "context=item"),
        ("main.py", "env.box.nearest", "env.everything.nearest"),
        ("main.py", " Ring the mill before you lower anything.", ""),
        ("ask.txt", "{price}", "a few"),
        ("site.yaml", "3", "9"),
    ],
    ids=str,
)
def test_a_change_that_nothing_detects_is_held_until_the_hold_is_released(edit):
    assert status(edit, hold_suggestions=True) == "needs_review"
    assert status(edit, hold_suggestions=True, released=(UPGRADE_HOLD,)) == status(edit) == "accepted"


@pytest.mark.parametrize(
    "edit",
    [
        ("main.py", "Be brief.", "Answer in one line."),
        ("main.py", "k=3", "k=8"),
        ("main.py", "context=card", "context=card, temperature=0"),
        ("ask.txt", "That is", "It costs"),
        ("site.yaml", "2", "5"),
    ],
    ids=str,
)
def test_wording_and_tuning_are_free(edit):
    assert status(edit, hold_suggestions=True) == "accepted"


def test_the_demo_may_give_the_model_its_passages():
    demo = files("reharness") / "examples" / "demo"
    tree = {name: (demo / name).read_bytes() for name in ("agent.py", "billing.py")}
    live = analyse(tree, Rules("agent:answer", hold_suggestions=True))
    assert verdict(live, ("agent.py", "evidence=summary", "evidence=passages")) == []
