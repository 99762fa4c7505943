"""Tells an owner what a promotion can show on their held-out cases."""

from reharness.app import App
from reharness.core.harness import Harness
from reharness.harnesses.cases.splits import load_cases
from reharness_policies.promotion.budget import (
    cases_to_exclude,
    could_pass,
    detectable_gain,
    next_level,
    usual_cases_needed,
)
from reharness_store.promotions import look_counts


def describe_power(app: App, harness: Harness) -> str:
    """Say what gain the next request can detect, with the error budget that is left, and what more cases would buy."""
    cases, level = _questions_and_level(app, harness)
    usual = usual_cases_needed(level)
    for_a_fix = cases_to_exclude(harness.manifest.promotion.fix_margin, level)
    gain = f"a gain of about {detectable_gain(cases, level) * 100:.0f} points" if could_pass(cases, level) else None
    text = f"A promotion can detect {gain or 'no gain'} on {cases} held-out questions."
    if cases < usual:
        text += f" A gain of 10 points needs about {usual}."
    if cases < for_a_fix:
        text += f" A fix needs {for_a_fix}."
    return text


def can_detect_gain(app: App, harness: Harness) -> bool:
    """Say whether any result on the held-out cases could pass the next request."""
    return could_pass(*_questions_and_level(app, harness))


def _questions_and_level(app: App, harness: Harness) -> tuple[int, float]:
    questions = {case.identity() for case in load_cases(app, harness, "heldout")}
    with app.store.read() as session:
        return len(questions), next_level(look_counts(session, questions))
