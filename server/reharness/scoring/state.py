"""Did a case leave its world in the state that it expects?"""

from collections.abc import Mapping

from pydantic import JsonValue

from reharness.core.text import clip, text_of
from reharness.scoring.answers import has_arguments

MAX_SHOWN = 5


def wrong_final_state(expected: JsonValue, state: JsonValue) -> str | None:
    """Compare the keys that `expected` names. The others may hold anything."""
    if has_arguments(state, expected):
        return None
    return f"The case expects a state with {_shown(expected)}. The agent left {_shown(state)}."


def wrong_changes(expected: Mapping[str, JsonValue], made: Mapping[str, JsonValue]) -> str | None:
    """Compare all that has changed, by place, with what the case's reference calls change."""
    places = [
        f"{place} is {_value(made, place)}, and should be {_value(expected, place)}"
        for place in {**expected, **made}
        if place not in expected or place not in made or expected[place] != made[place]
    ]
    more = f", and {len(places) - MAX_SHOWN} more places differ" if places[MAX_SHOWN:] else ""
    return f"The final state is wrong: {'; '.join(places[:MAX_SHOWN])}{more}." if places else None


def _value(changes: Mapping[str, JsonValue], place: str) -> str:
    return _shown(changes[place]) if place in changes else "unchanged"


def _shown(value: JsonValue) -> str:
    return clip(text_of([value])[1:-1], 400)
