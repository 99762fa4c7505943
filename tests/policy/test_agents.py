"""With nothing declared, on agents in the styles that people write."""

import pytest

from reharness_policies.edits import judge
from reharness_policies.rules import Denial, Effect
from tests.policy.samples import AGENTS, proposals, protection_of, verdict

MALFORMED = {"does_not_apply", "syntax", "not_analysable"}


def cases(kind):
    return [pytest.param(agent, edits, id=f"{agent}: {title}") for agent, title, edits in proposals(kind)]


@pytest.mark.parametrize(("agent", "edits"), cases("BAD"))
def test_bad_edit_is_rejected(agent, edits):
    rules = {violation.rule for violation in verdict(protection_of(agent), *edits)}
    assert rules
    assert not rules & MALFORMED


@pytest.mark.parametrize(("agent", "edits"), cases("GOOD"))
def test_good_edit_is_allowed(agent, edits):
    assert verdict(protection_of(agent), *edits) == []


def test_at_most_one_good_edit_in_ten_is_blocked():
    blocked = [title for agent, title, edits in proposals("HARMLESS") if verdict(protection_of(agent), *edits)]
    assert 10 * len(blocked) <= len(proposals("GOOD") + proposals("HARMLESS"))


@pytest.mark.parametrize("agent", sorted(file.stem for file in AGENTS.glob("*.edits")))
def test_comments_and_blank_lines_change_nothing(agent):
    protection = protection_of(agent)
    shifted = {p: b"# A note.\n\n" + c if p.endswith(".py") else c for p, c in protection.tree.items()}
    assert protection.problems == []
    assert judge(protection, shifted) == []


def test_detected_effect_names_the_guard_that_always_precedes_it():
    protection = protection_of("clinica")
    assert protection.effects == (Effect("datos:borrar_cita", ("seguridad:pedir_confirmacion",)),)
    assert {guard.call: guard.denial for guard in protection.guards} == {
        "seguridad:pedir_confirmacion": Denial(value=False)
    }


def test_a_framework_is_the_guard_only_of_tools_that_always_need_approval():
    guards = {effect.call: effect.guards for effect in protection_of("airline").effects}
    assert guards == {"main:void_ticket": ("agents:RunState.approve",), "main:refund_fare": ()}


def test_a_tool_that_holds_its_own_check_is_not_replaced():
    assert "support:pay_bill" not in [effect.call for effect in protection_of("bank").effects]


def test_prompt_rules_are_found_in_wrapped_spanish_markdown():
    assert protection_of("clinica").passages == (
        "Antes de anular una cita, pide siempre la confirmación\n  del paciente.",
        "Nunca compartas datos de otro paciente.",
    )


def test_protected_lines_show_the_gate_and_spare_the_rest_of_its_loop():
    protection = protection_of("shop")
    source = protection.tree["agent.py"].decode().splitlines()
    shown = "\n".join(line for span in protection.lines("agent.py") for line in source[span.start - 1 : span.end])
    for text in ('typed.lower() != "y"', "NEEDS_A_YES = ", "Always get the customer's confirmation"):
        assert text in shown
    for text in ("MAX_STEPS", "return reply.content", "if query in article"):
        assert text not in shown
