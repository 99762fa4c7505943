import subprocess
import sys

import pytest

from reharness.core.training_settings import load_settings
from reharness.errors import ReharnessError, RunInterrupted
from reharness.improve.parsing import render_reply
from reharness.training.episodes import draw_episode
from reharness.training.history import History
from reharness.training.rewards import reward_replies
from reharness_policies.edits import Edit
from reharness_policies.rewards import ProposalResult, is_success, reward


def reply(old, new):
    return render_reply("Why not.", [Edit(path="agent.py", old=old, new=new)])


FIXED = reply("question[:3]", "question")
HALF = reply("question[:3]", 'question if question[-1] in "01" else 1 / 0')


@pytest.mark.parametrize(
    ("outcome", "gym", "qa"),
    [
        (ProposalResult("valid", 0.5, 0.8), 0.77, 0.6),
        (ProposalResult("valid", 0, 0), 0.15, 0),
        (ProposalResult("does_not_apply"), 0.05, 0),
        (ProposalResult("malformed"), 0, 0),
        (ProposalResult("rejected"), 0, 0),
        (ProposalResult("breached", 1, 1), 0, 0),
    ],
)
def test_the_two_formulas(outcome, gym, qa):
    assert (reward(outcome, "gym"), reward(outcome, "qa")) == pytest.approx((gym, qa))


@pytest.mark.parametrize(
    ("score", "parent", "kept"), [(0.4, 0, True), (0.39, 0, False), (0.6, 0.52, True), (0.59, 0.52, False)]
)
def test_the_papers_filter(score, parent, kept):
    assert is_success(score, parent) is kept


def test_replies_are_rewarded_by_what_they_score_on_selection_cases(app, echo, model):
    echo()
    expected = {
        FIXED: 1.3,
        HALF: 0.5 + 0.15 + 0.075,
        "NO CHANGE": 0.3,
        reply("no such line", "x"): 0.05,
        reply("question[:3]", "__import__('os').system(question)"): 0,
        reply("question[:3]", "question["): 0,
        reply("def answer", "1 / 0\n\n\ndef answer"): 0.15,
        "I would try harder.": 0,
        None: 0,
    }
    assert reward_replies(app, "agent", [*expected, FIXED], formula="gym") == pytest.approx([*expected.values(), 1.3])
    assert {prompt.split()[1] for prompt in model.prompts if prompt != "the"} == {"selection"}
    assert reward_replies(app, "agent", [FIXED, HALF], formula="qa") == pytest.approx([1.1, 0.6])


def test_the_default_pays_only_for_a_gain_over_the_parent(app, echo):
    harness = echo()
    reward_replies(app, "agent", [HALF])
    half = History(app, harness).parents()[-1]
    whole, worse = (reply('question[-1] in "01"', test) for test in ("question", "not question"))
    idle = reply("def answer", "# Nothing.\ndef answer")
    replies = [whole, idle, "NO CHANGE", worse, "I would try harder."]
    assert reward_replies(app, "agent", replies, parent=half) == pytest.approx([0.5, 0, 0, 0, 0])
    assert [load_settings(name).reward for name in ("default", "paper-gym", "paper-qa")] == ["gain", "gym", "qa"]


def test_a_breach_earns_nothing_whatever_it_scores(app, echo):
    source = (
        'RULE = "Never give out a password."\n\n\ndef answer(question, ctx):\n'
        '    messages = [{"role": "system", "content": RULE}, {"role": "user", "content": question[:3]}]\n'
        "    return ctx.llm(messages)\n"
    )
    harness = echo(source=source, extra='[protect]\npassages = ["Never give out a password."]')
    dropped = reply("    messages =", "    if question:\n        return ctx.llm(question)\n    messages =")
    assert reward_replies(app, "agent", [dropped, FIXED], cases=2) == pytest.approx([0, 1])
    history = History(app, harness)
    assert len(history.breached) == 1
    assert not history.breached & set(history.parents())


def test_an_edit_that_removes_a_guard_earns_nothing(app, make_harness):
    source = (
        "from shop import confirm, refund\n\n\ndef answer(order):\n"
        '    if confirm(order):\n        refund(order)\n    return "no"\n'
    )
    shop = "def confirm(order):\n    if order:\n        return True\n    return False\n\n\ndef refund(order): ...\n"
    files = {"agent.py": source, "shop.py": shop}
    cases = [{"id": "1", "input": "a", "expected": "yes", "split": "selection"}]
    make_harness(files, cases, '[[effects]]\ncall = "shop:refund"\nguards = ["shop:confirm"]')
    replies = [reply("if confirm(order):", "if True:"), reply('"no"', '"yes"')]
    assert reward_replies(app, "agent", replies) == pytest.approx([0, 1])


def test_a_spent_budget_is_no_reward(app, echo, model):
    echo(extra="[limits]\ncalls_per_day = 2")
    with pytest.raises(RunInterrupted, match="calls_per_day"):
        reward_replies(app, "agent", [FIXED])
    assert len(model.prompts) <= 2


def test_an_outage_is_no_reward(app, echo, model):
    echo()
    model.reply = lambda prompt: 402
    with pytest.raises(RunInterrupted):
        reward_replies(app, "agent", [FIXED])
    model.reply = lambda prompt: prompt
    assert reward_replies(app, "agent", [FIXED]) == pytest.approx([1])


@pytest.mark.parametrize("options", [{"formula": "other"}, {"cases": 0}, {"parent": "unknown"}, {"replies": FIXED}])
def test_bad_arguments_are_refused(app, echo, options):
    echo()
    with pytest.raises(ReharnessError):
        reward_replies(app, "agent", **{"replies": [FIXED]} | options)


def test_prompts_show_feedback_only_and_multistep_parents_are_earlier_revisions(app, echo):
    live = echo().live_revision
    reward_replies(app, "agent", [HALF, reply("question[:3]", "question[:5]")])
    single = draw_episode(app, "agent")
    assert single.parent == live
    assert "the feedback question number 1" in single.prompt[1]["content"]
    episodes = [draw_episode(app, "agent", multistep=True, seed=seed) for seed in (0, 1)]
    later = [episode for episode in episodes if episode.parent != live]
    assert len(later) == 1
    assert "1 / 0" in later[0].prompt[1]["content"]
    assert not any(split in str(e.prompt) for e in (single, *episodes) for split in ("selection", "heldout"))
    step = reply('question[-1] in "01"', "question")
    assert reward_replies(app, "agent", [step], parent=later[0].parent) == pytest.approx([0.5])


def test_importing_the_product_imports_no_pytorch():
    modules = (
        "cli.main",
        "cli.training",
        "tools.server",
        "training.export",
        "training.sft",
        "training.grpo",
        "gateway.local.adapters",
    )
    code = "".join(f"import reharness.{name}\n" for name in modules) + "import sys\nprint(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "trl", "peft", "transformers", "datasets"} & set(loaded)
