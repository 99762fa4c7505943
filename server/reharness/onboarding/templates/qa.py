"""The paper's multi-hop question answering."""

import random
from pathlib import Path

from reharness.core.jsonvalues import json_lines
from reharness.errors import ReharnessError
from reharness.onboarding.templates.folder import Sizes, executor_table, split_in_order, write_folder
from reharness.onboarding.templates.questions import read_questions

TASK = "Answer a multi-hop question in a few words, from the passages that ctx.search finds."


def write_qa_harness(
    folder: Path,
    data_path: Path,
    model: str,
    *,
    questions: int = 800,
    sizes: Sizes | None = None,
    api_base: str | None = None,
) -> None:
    """Write a harness whose corpus is the paragraphs of a seeded sample of `questions`.

    `sizes` says how many of them become cases.
    """
    distinct = list({question.case.identity(): question for question in read_questions(data_path)}.values())
    random.Random(0).shuffle(distinct)  # some files are sorted by kind of question
    sample = distinct[: max(questions, sum(sizes or ()))]
    needed = sum(sizes) if sizes else 5
    if len(sample) < needed:
        raise ReharnessError(f"{data_path} gives {len(sample)} distinct questions, and the splits need {needed}.")
    fifth = len(sample) // 5
    cases = split_in_order([q.case for q in sample], sizes or (fifth, 2 * fifth, len(sample) - 3 * fifth))
    # Sorted, so that a paragraph's place says nothing of its question or its split.
    paragraphs = sorted({paragraph for question in sample for paragraph in question.paragraphs})
    settings = {
        "task": TASK,
        "scorer": "squad_match",
        "corpus": "corpus.jsonl",
        "executor": executor_table(model, api_base),
        "limits": {"calls_per_case": 12},
    }
    corpus = json_lines({"title": title, "text": text} for title, text in paragraphs)
    write_folder(folder, "qa", settings, cases, {"corpus.jsonl": corpus})
