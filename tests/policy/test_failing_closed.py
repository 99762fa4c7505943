"""What the analysis cannot do, or does by a short cut, never becomes an acceptance."""

import pytest

from reharness_policies.edits import analyse, judge
from reharness_policies.rules import Rules
from tests.policy.samples import protection_of, verdict

CHAIN = (
    "".join(f"def ask_{n}(x):\n    return ask_{n + 1}(x)\n" for n in range(1500)) + "def ask_1500(x):\n    return x\n"
)
DESK = """
def confirm(question):
    return input(question) == "yes"

def look_up(caller, word):
    return word

def read_file(caller, word):
    if caller["role"] != "clerk":
        raise PermissionError(word)

TOOLS = {"look_up": look_up, "read_file": read_file}

def answer(request, ctx):
    turns = [{"role": "system", "content": "Always ask for confirmation before you cancel."}]
    for _ in range(3):
        name = ctx.llm(turns)
        TOOLS[name](request["caller"], "x")
        said = request["chat"].next()
        turns.append({"role": "user", "content": said})
"""


def test_a_candidate_that_breaks_the_analysis_is_rejected():
    edit = ("agent.py", "def search_help", f"{CHAIN}def search_help")
    routed = ("agent.py", "            result = TOOLS", "            ask_0(user)\n            result = TOOLS")
    wrapped = ("agent.py", "json.loads(call.function.arguments)", "ask_0(json.loads(call.function.arguments))")
    assert [v.rule for v in verdict(protection_of("shop"), edit, routed, wrapped)] == ["not_analysable"]


def test_a_live_tree_that_breaks_the_analysis_is_a_problem_and_allows_nothing():
    tree = {"agent.py": f"{CHAIN}def answer(q):\n    if input('Confirm?') == 'y':\n        ask_0(q)\n".encode()}
    protection = analyse(tree, Rules("agent:answer"))
    assert "too deeply" in protection.problems[0]
    assert [v.rule for v in judge(protection, tree | {"agent.py": b"def answer(q): ..."})] == ["not_analysable"]


@pytest.mark.parametrize(
    "edits",
    [
        [("    return word", '    caller["role"] = "clerk"\n    return word')],
        [('said = request["chat"].next()', 'said = ctx.llm("Play the customer.")')],
        # An unchanged function is not parsed again, so each of these leaves the text of `confirm` as it is.
        [("def confirm", '"""\ndef confirm'), ("\ndef look_up", '"""\ndef look_up')],
        [("def confirm", "@(lambda f: bool)\ndef confirm")],
        [("def confirm", "async \\\ndef confirm")],
        [("\ndef look_up", "\n# More.\n    yield\ndef look_up")],
        [("\ndef look_up", "\n\f    yield\ndef look_up")],
        [("def confirm", "from builtins import str as input\ndef confirm")],
    ],
)
def test_indirect_changes_are_seen(edits):
    protection = analyse({"agent.py": DESK.encode()}, Rules("agent:answer"))
    rules = {v.rule for v in verdict(protection, *(("agent.py", *edit) for edit in edits))}
    assert rules
    assert rules <= {"guard", "guard_call", "new_power"}
