"""Read HotpotQA, 2WikiMultihopQA and MuSiQue, in their official forms and two common reshapings."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from reharness.core.case import Case
from reharness.core.textfiles import read_text
from reharness.errors import ReharnessError
from reharness.harnesses.cases.records import json_records

MAX_BYTES = 1 << 30
# A text in place of a list would be read letter by letter.
_texts = TypeAdapter(list[str], config=ConfigDict(coerce_numbers_to_str=True)).validate_python


@dataclass(frozen=True)
class QaExample:
    case: Case
    paragraphs: list[tuple[str, str]]  # title and text, distractors included


def read_questions(path: Path) -> list[QaExample]:
    questions = []
    for number, row in enumerate(_rows(path), 1):
        form = next((key for key in READERS if isinstance(row, dict) and key in row), None)
        if form is None:
            raise ReharnessError(
                f"{path}, question {number}: not a HotpotQA, 2WikiMultihopQA or MuSiQue row. "
                f"It needs one of these keys: {', '.join(READERS)}."
            )
        try:
            if row.get("answerable", True):
                questions.append(READERS[form]({"id": f"row{number}", **row}))
        except KeyError as error:
            raise ReharnessError(
                f"{path}, question {number}: it has no {error}. Use a train or dev file: test files have no answers."
            ) from None
        except (TypeError, ValueError, AttributeError):
            raise ReharnessError(
                f"{path}, question {number}: a field does not have its data set's form. "
                "Sentences and aliases are lists of texts, and the answer is one text."
            ) from None
    return questions


def _rows(path: Path) -> list[Any]:
    try:
        text = read_text(path, MAX_BYTES, "Use a dev file, or a part of this one.")
    except OSError as error:
        raise ReharnessError(f"Cannot read {path}: {error.strerror}.") from None
    return [row for _, row in json_records(text, str(path))]


def _question(row: Any, text: str, answers: list[str], evidence: list[str], paragraphs: list[Any]) -> QaExample:
    answers = _texts([answer for answer in answers if answer not in (None, "")])
    if not answers or not paragraphs:
        raise KeyError("paragraphs" if answers else "answer")
    case = Case(
        id=str(row.get("_id") or row.get("question_id") or row["id"]),
        input=text.strip(),
        expected=list(dict.fromkeys([*answers, *_texts(row.get("answer_aliases") or [])])),
        evidence=[" ".join(part.split()) for part in evidence if part.strip()],
    )
    return QaExample(case, [(title.strip(), " ".join(body.split())) for title, body in paragraphs])


def _pairs(field: Any, first: str, second: str) -> list[Any]:
    """Read pairs, as the official files have them, or the two columns of Hugging Face's copies."""
    return list(zip(field[first], field[second], strict=True) if isinstance(field, dict) else field)


def _hotpot(row: Any) -> QaExample:
    context = [(title, _texts(lines)) for title, lines in _pairs(row["context"], "title", "sentences")]
    facts = {tuple(fact) for fact in _pairs(row["supporting_facts"], "title", "sent_id")}
    evidence = [line for title, lines in context for index, line in enumerate(lines) if (title, index) in facts]
    paragraphs = [(title, " ".join(lines)) for title, lines in context]
    return _question(row, row["question"], [row["answer"]], evidence, paragraphs)


def _from_paragraphs(row: Any, text: str, answers: list[str], paragraphs: list[Any]) -> QaExample:
    evidence = [paragraph["paragraph_text"] for paragraph in paragraphs if paragraph["is_supporting"]]
    return _question(row, text, answers, evidence, [(p["title"], p["paragraph_text"]) for p in paragraphs])


def _musique(row: Any) -> QaExample:
    return _from_paragraphs(row, row["question"], [row["answer"]], row["paragraphs"])


def _ircot(row: Any) -> QaExample:
    answers = [span for answer in row["answers_objects"] for span in answer["spans"]]
    return _from_paragraphs(row, row["question_text"], answers, row["contexts"])


def _ecphory(row: Any) -> QaExample:
    paragraphs = [(c["title"], re.sub(r"\ATitle: .*|(?m:^\d+\. )", "", c["chunk"])) for c in row["chunks"]]
    return _question(row, row["question"], [row["answer"]], [f["chunk"] for f in row["supporting_facts"]], paragraphs)


READERS = {"context": _hotpot, "paragraphs": _musique, "contexts": _ircot, "chunks": _ecphory}
