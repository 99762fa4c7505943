import pytest

from reharness_policies.edits import copied_answers

CASES = [
    ({"question": "What is the fee for booking ZX81?"}, "42 EUR"),
    ("Who wrote the first program?", "Ada Lovelace"),
    ("Are both directors of the same nationality?", "yes"),
]


@pytest.mark.parametrize(
    ("text", "is_copied"),
    [
        ("if booking is ZX81, say 42 EUR", True),
        ("Think of ADA LOVELACE.", True),
        ("For a question about nationality, answer yes or no.", False),
        ("Give fees in EUR, from the top 42 passages.", False),
    ],
)
def test_copied_answers_are_flagged(text, is_copied):
    flags = copied_answers({"p.txt": b"Answer.\n"}, {"p.txt": f"Answer.\n{text}\n".encode()}, CASES)
    assert [(flag.rule, flag.path) for flag in flags] == [("copied_answer", "p.txt")] * is_copied
