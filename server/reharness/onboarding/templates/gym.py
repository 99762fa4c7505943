"""The paper's Reasoning Gym setting."""

import difflib
import json
import secrets
from pathlib import Path

from reharness.core.case import Case
from reharness.core.constants import EXAMPLES
from reharness.errors import ReharnessError
from reharness.onboarding.templates.folder import Sizes, executor_table, split_in_order, write_folder

UNSEEN_21 = (
    *("arc_1d", "basic_arithmetic", "caesar_cipher", "circuit_logic", "complex_arithmetic", "count_primes"),
    *("emoji_mystery", "family_relationships", "group_anagrams", "leg_counting", "mahjong_puzzle", "n_queens"),
    *("palindrome_partitioning", "polynomial_equations", "polynomial_multiplication", "power_function"),
    *("propositional_logic", "puzzle24", "shortest_path", "sudoku", "zebra_puzzles"),
)
SETS = {"unseen21": UNSEEN_21, "all26": (*UNSEEN_21, "ab", "knight_swap", "letter_jumble", "modulo_grid", "sokoban")}
BOOKKEEPING = ("source_dataset", "source_index", "difficulty")  # no scorer reads these


def write_gym_harness(
    folder: Path,
    family: str,
    model: str,
    *,
    sizes: Sizes = (25, 64, 75),
    seed: int | None = None,
    api_base: str | None = None,
) -> None:
    """Write one harness for a family. A set gives a subfolder for each of its families.

    The seed is random and is kept nowhere, because whoever knows it can generate the hidden cases.
    """
    if family in SETS:
        for member in SETS[family]:
            write_gym_harness(folder / member, member, model, sizes=sizes, seed=seed, api_base=api_base)
        return
    settings = {
        "task": f"Solve a Reasoning Gym problem of the family {family}.",
        "scorer": "scorer.py:score",
        "executor": executor_table(model, api_base),
        "limits": {"seconds_per_case": 300},
        "promotion": {"baselines": ["python_loop"]},
    }
    if seed is None:
        seed = secrets.randbits(31 if family == "pool_matrix" else 64)  # that family seeds NumPy, which takes 32 bits
    cases = split_in_order(_generate(family, sum(sizes), seed), sizes)
    scorer = (EXAMPLES / "gym" / "scorer.py").read_text(encoding="utf-8").replace('FAMILY = ""', f'FAMILY = "{family}"')
    write_folder(folder, "gym", settings, cases, {"scorer.py": scorer})


def _generate(family: str, count: int, seed: int) -> list[Case]:
    try:
        from reasoning_gym.dataset import ProceduralDataset
        from reasoning_gym.factory import DATASETS, create_dataset
    except ModuleNotFoundError:
        raise ReharnessError(
            "The gym template needs the extra `gym`. In the clone, run `uv sync --inexact --extra gym`."
        ) from None
    families = [name for name in DATASETS if name != "composite"]
    if family not in families:
        close = difflib.get_close_matches(family, families) or ["leg_counting"]
        raise ReharnessError(f"Reasoning Gym has no family {family!r}. Try {', '.join([*close, *SETS])}.")
    cases: dict[str, Case] = {}
    # Small families repeat their problems, so more are drawn than are kept.
    dataset = create_dataset(family, size=20 * count, seed=seed)
    for index, entry in enumerate(dataset):
        expected = entry["answer"]
        if type(dataset).score_answer is not ProceduralDataset.score_answer:
            metadata = {key: value for key, value in entry["metadata"].items() if key not in BOOKKEEPING}
            expected = {"answer": expected, "metadata": json.loads(json.dumps(metadata, default=str))}
        case = Case(id=f"{family}-{index}", input=entry["question"], expected=expected)
        cases.setdefault(case.identity(), case)
        if len(cases) == count:
            return list(cases.values())
    raise ReharnessError(f"{family} gave only {len(cases)} distinct problems of {count}. Choose another family.")
