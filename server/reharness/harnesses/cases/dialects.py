"""Translates other tools' cases into our fields, or refuses the key whose meaning would be lost.

Each translator takes a record and the scorer's name, and returns a record that is not its tool's as it is.
Keys that it leaves are notes. Mistakes are raised as `ValueError`.
"""

import re
from collections.abc import Callable, Iterable
from string import ascii_uppercase
from typing import Any

from reharness.core.jsonvalues import first
from reharness.core.messages import is_message, messages_in
from reharness.core.text import text_of
from reharness.harnesses.cases import promptfoo
from reharness.harnesses.cases.fields import decode_cell, has_only_fields, key_for, plain_key

Record = dict[str, Any]

LISTS = ("cases", "eval_cases", "evalCases", "goldens", "examples", "tests", "scenarios", "data")
_TRUTHS = ("groundtruth", "groundtruths", "referenceanswer", "correctanswer", "goldanswer", "reference")
_OF_RAGAS = ("userinput", "contexts", "retrievedcontexts")
_CALLS = ("expected_tools", "reference_tool_calls", "expected_tool_use")  # DeepEval, Ragas and early ADK
_PREFIXED = re.compile(r"(input|output)_(.+)|(output)s\.(.+)")


def translate(record: Any, scorer: str) -> Any:
    """Return a record in our own fields, whichever tool wrote it."""
    if not isinstance(record, dict):
        return record
    try:
        for translator in () if has_only_fields(tuple(record)) else _TRANSLATORS:
            record = translator(record, scorer)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        lacks = f"lacks {error}" if isinstance(error, KeyError) else "has the wrong type"
        raise ValueError(f"this looks like another tool's case, but a part of it {lacks}") from None
    return record


def telling_keys(records: Iterable[Any]) -> dict[str, None]:
    """Collect the keys that tell what a file's other keys mean, even in a row that leaves them empty."""
    keys = {key: None for record in records if isinstance(record, dict) for key in record}
    is_promptfoo = any(key.startswith("__expected") for key in keys)  # where every column is part of the input
    return dict.fromkeys(key for key in keys if is_promptfoo or plain_key(key) in (*_TRUTHS, *_OF_RAGAS))


def is_archived(record: Any) -> bool:
    """Tell whether this is an item that Langfuse no longer runs."""
    return isinstance(record, dict) and record.get("status") == "ARCHIVED" and "input" in record


def _take(record: Record, name: str) -> Any:
    """Remove a key in any of its spellings, and return its value. A list or an object may be held as text."""
    key = next((key for key in record if plain_key(key) == plain_key(name)), None)
    value = None if key is None else record.pop(key)
    return decode_cell(value) if isinstance(value, str) else value


def _has(record: Record, *names: str) -> bool:
    return not set(map(plain_key, names)).isdisjoint(map(plain_key, record))


def _openai(record: Record, scorer: str) -> Record:
    if isinstance(record.get("item"), dict) and not key_for(record, "input"):
        return {**{key: value for key, value in record.items() if key != "item"}, **record["item"]}
    return record


def _langsmith(record: Record, scorer: str) -> Record:
    """Read `outputs`, which is an object even for one answer. A CSV export has a column for each key."""
    record = dict(record)
    if not key_for(record, "input") or any(key.startswith("outputs.") for key in record):
        for key in list(record):
            if found := _PREFIXED.fullmatch(key):
                record.setdefault(f"{found[1] or found[3]}s", {})[found[2] or found[4]] = record.pop(key)
    if key_for(record, "expected") or not _has(record, "outputs", "reference_outputs"):
        return record
    outputs = _take(record, "reference_outputs") or _take(record, "outputs")
    if isinstance(outputs, dict) and len(outputs) == 1 and scorer != "json_field":
        (inner,) = outputs.values()
        messages = inner if isinstance(inner, list) else [inner]
        if messages and all(map(is_message, messages)):
            outputs = messages_in(messages, "assistant")[-1].content
        elif not isinstance(inner, list):  # a bare list would be taken for alternatives
            outputs = inner
    metadata = record.get("metadata")
    splits = _take(record, "dataset_split") or (isinstance(metadata, dict) and metadata.get("dataset_split")) or []
    named = [split for split in ("test", "validation", "train") if split in splits]
    return ({"split": named[0]} if named else {}) | record | {"expected": None if outputs == {} else outputs}


def _ragas(record: Record, scorer: str) -> Record:
    """Find the truth. In Ragas, `answer` is what the system once said."""
    is_ragas = _has(record, *_OF_RAGAS)
    if not is_ragas and not _has(record, *_TRUTHS):
        return record
    record = dict(record)
    truths = [key for name in _TRUTHS for key in record if plain_key(key) == name]
    if plain_key(other := key_for(record, "expected") or "") == "answer":
        if not truths:
            raise ValueError("beside `contexts`, `answer` is what Ragas's system said. Name the right one `expected`")
        if not is_ragas and plain_key(truths[0]) == "reference":
            raise ValueError(f"both {other!r} and {truths[0]!r} could be `expected`. Rename the right one `expected`")
        record["the system's answer"] = record.pop(other)
    if truths and key_for(record, "expected") in (None, *truths):
        answers = [record.pop(key) for key in truths]
        record["expected"] = next((answer for answer in answers if answer is not None), None)
    if _has(record, "reference_contexts") and not key_for(record, "evidence"):
        record["evidence"] = _take(record, "reference_contexts")
    if _has(record, "user_input") and not key_for(record, "input"):
        asked = _take(record, "user_input")
        is_chat = isinstance(asked, list) and any(map(is_message, asked))
        record |= _conversation(asked) if is_chat else {"input": asked}
    if _has(record, "rubrics") and _take(record, "rubrics"):
        raise ValueError("Ragas's `rubrics` describe grades. Write what a pass needs as `rubric`, and remove them")
    return record


def _deepeval(record: Record, scorer: str) -> Record:
    if not _has(record, "scenario") or key_for(record, "input") or key_for(record, "goal"):
        return record
    record = dict(record)
    scenario, person = _take(record, "scenario"), _take(record, "user_description")
    fields = {"goal": "\n".join(text_of(part) for part in (scenario, person) if part)}
    if not key_for(record, "rubric"):
        fields["rubric"] = _take(record, "expected_outcome")
    opening = _conversation(_take(record, "turns") or [])
    return record | fields | opening


def _adk(record: Record, scorer: str) -> Record:
    if not _has(record, "eval_id", "starting_prompt") or key_for(record, "input"):
        return record
    record = dict(record)
    if (_take(record, "session_input") or {}).get("state") or _take(record, "final_session_state"):
        raise ValueError("no case sets or checks the `state` of an ADK session. Put it into `input`, and remove it")
    fields: Record = {"id": _take(record, "eval_id"), "required_calls": []}
    rubrics, turns = _take(record, "rubrics") or [], [dict(turn) for turn in _take(record, "conversation") or []]
    scenario = dict(_take(record, "conversation_scenario") or {}) or record
    if _has(scenario, "starting_prompt"):
        fields |= {"input": _take(scenario, "starting_prompt"), "goal": _take(scenario, "conversation_plan")}
        record |= scenario
    asked, answers = ([_said(_take(turn, key)) for turn in turns] for key in ("user_content", "final_response"))
    if turns:
        fields |= {"input": asked[0], "turns": asked[1:], "expected": answers[-1] or None}
    for turn in turns:
        fields["required_calls"] += map(_call, _tool_uses(dict(_take(turn, "intermediate_data") or {})))
        rubrics = [*rubrics, *(_take(turn, "rubrics") or [])]
    statements = [_take(dict(_take(dict(rubric), "rubric_content")), "text_property") for rubric in rubrics]
    earlier = [(question, answer) for question, answer in zip(asked, answers[:-1], strict=False) if answer]
    if scorer == "judge":
        statements += [f"The reply to {question!r} agrees with: {answer}" for question, answer in earlier]
    elif earlier:
        record["the final_response of earlier turns, which the scorer `judge` checks"] = True
    return fields | {"rubric": statements} | record


def _tool_uses(data: Record) -> list[Record]:
    events = _take(data, "invocation_events") or []
    parts = [part for event in events for part in (event.get("content") or {}).get("parts") or []]
    calls = (first(part, "function_call", "functionCall") for part in parts)
    return [*(_take(data, "tool_uses") or []), *filter(None, calls)]


def _expected_calls(record: Record, scorer: str) -> Record:
    if not _has(record, *_CALLS):
        return record
    record = dict(record)
    calls = [call for name in _CALLS for call in _listed(_take(record, name), name)]
    return {"required_calls": list(map(_call, calls))} | record


def _inspect(record: Record, scorer: str) -> Record:
    """Put the choices into the question, lettered as Inspect's solver shows them."""
    if "target" in record and (key := next((key for key in ("files", "setup", "sandbox") if record.get(key)), None)):
        raise ValueError(f"a case cannot bring Inspect's `{key}`. Put what the agent needs into its folder")
    question, target = key_for(record, "input"), key_for(record, "expected")
    if not question or not _has(record, "choices"):
        return record
    record = dict(record)
    if not (choices := _take(record, "choices")):
        return record
    if isinstance(choices, str):
        choices = [choice.strip() for choice in choices.split("," if "," in choices else None) if choice.strip()]
    if not isinstance(choices, list) or len(choices) > 26 or not isinstance(record[question], str):
        raise ValueError("`choices` is read as up to 26 texts that follow a question. Put these into `input` yourself")
    options = dict(zip(ascii_uppercase, map(text_of, choices), strict=False))
    answer = record.get(target or "")
    if isinstance(answer, list) and len(answer) > 1:
        raise ValueError(f"with `choices`, a list in `{target}` needs them all, but here any one would pass. Join it")
    if text_of(answer).isdecimal() and (isinstance(answer, int) or answer not in options.values()):
        raise ValueError(f"`{target}` may count the `choices` from 0 or from 1. Give the choice's letter")
    lines = (f"{letter}) {text}" for letter, text in options.items())
    return record | {question: "\n".join([record[question], "", *lines])}


def _conversation(messages: Any) -> Record:
    """Keep the user's side of a recorded conversation. The agent's side is what a run produces."""
    asked = [message.content for message in messages_in(messages, "user") if message.role == "user"]
    return {"input": asked[0], "turns": asked[1:]} if asked else {}


def _said(content: Any) -> str:
    parts = [{key: value for key, value in part.items() if value} for part in (content or {}).get("parts") or []]
    if other := next((key for part in parts for key in part if key not in ("text", "thought")), None):
        raise ValueError(f"a message holds `{other:.40}`, and only text is read")
    return "\n".join(part["text"] for part in parts if "text" in part and "thought" not in part)


def _call(call: Any) -> Record:
    if isinstance(call, str):
        return {"call": call}
    arguments = first(call, "args", "tool_input", "input_parameters", "inputParameters")
    return {"call": first(call, "name", "tool_name"), "arguments": arguments or {}}


def _listed(value: Any, name: str) -> list[Any]:
    if value and not isinstance(value, list):
        raise ValueError(f"`{name}` must be a list of calls")
    return value or []


_TRANSLATORS: tuple[Callable[[Record, str], Record], ...] = (
    _openai,
    promptfoo.translate,
    _adk,
    _deepeval,
    _ragas,
    _langsmith,
    _expected_calls,
    _inspect,
)
