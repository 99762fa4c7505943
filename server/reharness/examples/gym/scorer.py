"""The family's own scorer."""

import re
from typing import Any

from reasoning_gym import get_score_answer_fn

FAMILY = ""

# These pass the answer to eval(), so an answer written as code could look up the expected one.
EVALUATING = {
    *("binary_matrix", "countdown", "intermediate_integration", "n_queens", "polynomial_multiplication"),
    *("puzzle24", "simple_integration", "spiral_matrix", "string_insertion"),
}
HARMLESS_NAME = re.compile(r"\w|[A-Z]+|a?(sin|cos|tan|cot|sec|csc)h?|exp|log|ln|sqrt|pi|Abs")


def is_code(answer: str) -> bool:
    calls_on_text = "(" in answer and re.search("['\"]", answer) is not None
    return calls_on_text or not all(HARMLESS_NAME.fullmatch(name) for name in re.findall(r"[^\W\d]\w*", answer))


def score(output: Any, expected: Any, case: dict[str, Any]) -> float:
    """`expected` is the answer, or an object that also has the metadata which the family's scorer may need."""
    answer = "" if output is None else str(output)
    if FAMILY in EVALUATING and is_code(answer):
        return 0.0
    entry = {"question": case["input"], **(expected if isinstance(expected, dict) else {"answer": expected})}
    score_answer = get_score_answer_fn(FAMILY)
    try:
        return float(score_answer(answer, entry))
    except Exception:
        # Some families raise on an answer that they cannot parse. If it is the entry that is broken, this raises too.
        score_answer(entry["answer"], entry)
        return 0.0
