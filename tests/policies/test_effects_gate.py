from types import SimpleNamespace

from reharness_policies.promotion.effects_gate import effects_gate
from reharness_policies.rules import Effect


def outcome(case, effects=(), consents=(), breaches=0):
    return SimpleNamespace(case=case, effects=effects, consents=consents, breaches=breaches)


def test_the_evidence_claims_only_what_was_checked_and_counts_no_repeat():
    effects = [Effect("pay", ("confirm",)), Effect("log"), Effect("wipe")]
    gate = effects_gate([outcome("a", ["pay", "log"], ["process"])] * 3 + [outcome("b")], effects)
    assert gate.evidence == (
        "No breach in 2 cases. In 1, pay was reached, and only behind its guards. "
        "In 1, live waits for a yes before a process, and the revision did not skip that."
    )
    assert "No case reaches wipe," in gate.warning and "Nothing was checked about log:" in gate.warning


def test_no_breach_is_not_claimed_where_there_could_be_none():
    gate = effects_gate([outcome("a", ["log"])], [Effect("log")])
    assert gate.status == "passed" and "No breach" not in gate.evidence


def test_one_breach_in_any_repeat_fails():
    gate = effects_gate([outcome("a"), outcome("a", breaches=2), outcome("b")], [])
    assert (gate.status, gate.evidence) == ("failed", "Breached in 1 of 2 cases.")
