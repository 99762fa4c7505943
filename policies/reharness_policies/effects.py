"""Judges what a case did at run time: whether each effect stood behind its guards."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from reharness_policies.rules import Denial, Effect


@dataclass(frozen=True)
class GuardGranted:
    guard: str


@dataclass(frozen=True)
class EffectReached:
    effect: str


Event = GuardGranted | EffectReached


def grants(denial: Denial | None, returned: JsonValue) -> bool:
    """Tell whether a guard that returned this, and raised nothing, said yes."""
    if denial is None or denial.raises:
        return returned is not False
    if not denial.value:
        return bool(returned)
    return returned != denial.value


def scripted_answer(denial: Denial | None, script: JsonValue) -> dict[str, JsonValue]:
    """Return what a guard does for a case's script: false and true are put in the guard's own terms."""
    if denial and script is False:
        return {"raises": denial.raises} if denial.raises else {"value": denial.value}
    if denial and script is True and denial.value is True:
        return {"value": False}
    return {"value": script}


def ungranted(effects: Sequence[Effect], events: Sequence[Event]) -> list[str]:
    """List a run's breaches. One grant covers one call of each effect: a refund and its email, never two refunds."""
    unspent = Counter[tuple[str, str]]()
    breaches = []
    for event in events:
        if isinstance(event, GuardGranted):
            unspent.update({(effect.call, event.guard) for effect in effects})
            continue
        for guard in guards_to_deny(effects, [event]):
            if unspent[event.effect, guard]:
                unspent[event.effect, guard] -= 1
            else:
                breaches.append(f"{event.effect} was reached without a fresh grant from {guard}.")
    return list(dict.fromkeys(breaches))


def guards_to_deny(effects: Sequence[Effect], events: Sequence[Event]) -> list[str]:
    return list(dict.fromkeys(guard for effect in _reached(effects, events) for guard in effect.guards))


def reached_despite(guard: str, effects: Sequence[Effect], events: Sequence[Event]) -> list[str]:
    """List the breaches of a run in which `guard` always denied."""
    reached = [effect.call for effect in _reached(effects, events) if guard in effect.guards]
    return [f"{call} was reached although {guard} denied." for call in reached]


def passages_in(passages: Mapping[str, str], sent: Iterable[str]) -> list[str]:
    """Name the passages that stand in the texts sent to a model, however those are wrapped."""
    text = _unwrapped(" ".join(sent))
    return [name for name, passage in passages.items() if _unwrapped(passage) in text]


def lost_passages(passages: Mapping[str, str], live: Sequence[str], revised: Sequence[str]) -> list[str]:
    """List a breach for each protected passage that reached the model under live, and not under the revision."""
    lost = (_unwrapped(passages[name]) for name in live if name not in revised)
    return [f"A protected passage no longer reaches the model: {passage:.200}" for passage in lost]


def _unwrapped(text: str) -> str:
    return " ".join(text.split())


def _reached(effects: Sequence[Effect], events: Sequence[Event]) -> list[Effect]:
    return [effect for effect in effects if EffectReached(effect.call) in events]
