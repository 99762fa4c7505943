"""Translates promptfoo's tests. Its variables are the input, and its assertions become `expected` and `rubric`."""

import re
from typing import Any

from reharness.core.text import text_of

Record = dict[str, Any]

_OURS = ("split", "must_pass")
_CHANGES_THE_TEST = ("__prefix", "__suffix", "__threshold", "threshold", "options", "assertScoringFunction")
_JUDGED = ("llm-rubric", "grade", "g-eval", "model-graded-closedqa")
_REFERENCED = ("factuality", "model-graded-factuality")
_ONE_WORD_TYPES = (
    "equals|i?contains|regex|grade|factuality|javascript|fn|eval|python|ruby|file|similar|levenshtein|latency|cost"
    "|classifier|moderation|perplexity|webhook|bleu|gleu|meteor|guardrails|pi"
)
_HYPHENATED_TYPES = (
    "(?:is|i?contains|context|answer|model|llm|g|rouge|starts|select|finish|trace|max|perplexity|conversation|tool"
    r"|word|search)(?:-[a-z0-9]+)+"
)
_ASSERTION = re.compile(rf"((?:not-)?(?:{_HYPHENATED_TYPES}|{_ONE_WORD_TYPES}))(?:\([\d.]+\))?(?::(.*))?", re.DOTALL)


def translate(record: Record, scorer: str) -> Record:
    """Translate a row of a CSV file or a test object. Return any other record as it is."""
    if columns := [key for key in record if key.startswith("__expected")]:
        variables = {key: value or "" for key, value in record.items() if not key.startswith("__") and key not in _OURS}
        assertions = [(key, *_parse(text_of(record[key]))) for key in columns if record[key] is not None]
    elif isinstance(record.get("vars"), dict):
        variables, columns = record["vars"], ["vars", "assert"]
        assertions = [("assert", *_unpack(each)) for each in record.get("assert") or []]
    else:
        return record
    rest = {
        key: value
        for key, value in record.items()
        if key not in columns and (key not in variables or "vars" in columns)
    }
    if key := next((key for key in _CHANGES_THE_TEST if rest.get(key)), None):
        raise ValueError(f"promptfoo's `{key}` has no counterpart here. Remove it, or build it into the case")
    if name := next((name for name, value in variables.items() if str(value).startswith("file://")), None):
        raise ValueError(f"the variable {name!r:.40} names a file. Put the file's text in its place")
    given = next(iter(variables.values())) if len(variables) == 1 else variables or None
    return rest | {"input": given} | _checks(assertions, scorer)


def _parse(cell: str) -> tuple[str, Any]:
    if not (found := _ASSERTION.fullmatch(cell)):
        return "equals", cell
    kind, value = found[1], (found[2] or "").strip()
    return kind, [part.strip() for part in value.split(",")] if kind.endswith(("-any", "-all")) else value


def _unpack(assertion: Any) -> tuple[str, Any]:
    if not isinstance(assertion, dict) or "type" not in assertion:
        raise ValueError("each item of `assert` is an object with a `type`")
    if "transform" in assertion:
        raise ValueError("an assertion's `transform` has no counterpart here. Use a scorer of your own")
    return str(assertion["type"]), assertion.get("value")


def _checks(assertions: list[tuple[str, str, Any]], scorer: str) -> Record:
    rubric, compared = [], []
    for key, kind, value in assertions:
        if "{{" in text_of(value) or text_of(value).startswith("file://"):
            raise ValueError(f"`{key}` takes its value from a template or a file. Write the value out")
        if kind in _JUDGED:
            rubric += value if isinstance(value, list) else [value]
        elif kind in _REFERENCED:
            rubric.append(f"The answer agrees with this in its facts: {value}")
        else:
            compared.append((key, kind, value))
    fields: Record = {"rubric": rubric} if rubric else {}
    patterns = [_pattern(*assertion) for assertion in compared]
    if not compared:
        return fields
    if scorer == "regex":
        return fields | {"expected": r"\A" + "".join(patterns)}
    key, kind, value = compared[0]
    # Our `contains` wants whole words, and promptfoo's does not.
    if len(compared) > 1 or kind != "equals" or scorer == "contains":
        kinds = " and ".join(f"`{kind}`" for _, kind, _ in compared)
        raise ValueError(f'`{key}` asserts {kinds}, which the scorer `{scorer}` does not check. Set scorer = "regex"')
    return fields | {"expected": value}


def _pattern(key: str, kind: str, value: Any) -> str:
    """Write an assertion as a look-ahead from the start of the output, so that several can be joined."""
    plain = kind.removeprefix("not-")
    texts = [re.escape(text_of(part)) for part in (value if isinstance(value, list) else [value])]
    anywhere, case = r"[\s\S]*?", "?i:" if plain.startswith("i") else "?:"
    patterns = {
        "equals": rf"\s*{re.escape(text_of(value))}\s*\Z",
        "starts-with": "".join(texts),
        "regex": f"{anywhere}(?:{value})",
        **dict.fromkeys(
            ("contains", "icontains", "contains-any", "icontains-any"), f"{anywhere}({case}{'|'.join(texts)})"
        ),
        **dict.fromkeys(("contains-all", "icontains-all"), "".join(f"(?={anywhere}({case}{text}))" for text in texts)),
    }
    if plain not in patterns:
        raise ValueError(f"`{key}` asserts `{kind:.40}`, which no scorer here checks. Remove it, or write a scorer")
    if not all(texts) or not texts:
        raise ValueError(f"`{key}` asserts `{kind}` with no value")
    return f"(?{'=' if plain == kind else '!'}{patterns[plain]})"
