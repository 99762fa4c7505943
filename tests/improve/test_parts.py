import ast

from hypothesis import given
from hypothesis import strategies as st

from reharness.improve.parts import added_lines, parts_of

LIVE = """\
K = 3


def answer(question, ctx):
    reply = ctx.llm(question)
    pay(reply)
    return reply
"""
REVISED = """\
import re

K = 5


def tidy(text):
    if text.isupper():
        text = text.title()
    return re.sub(" +", " ", text)


def answer(question, ctx):
    reply = ctx.llm(question)
    pay(reply)
    return tidy(reply)
"""


def tree(source, **others):
    return {"agent.py": source.encode(), **{name.replace("_", "."): text.encode() for name, text in others.items()}}


def rests(live, revised, points=()):
    return {str(part): part.rest for part in parts_of(live, revised, points)}


def test_a_call_takes_its_helper_and_import_with_it():
    found = parts_of(tree(LIVE), tree(REVISED))
    assert (str(found[0]), found[0].rest) == ("agent.py, line 15", tree(LIVE.replace("K = 3", "K = 5")))
    assert "agent.py, lines 7-8" in map(str, found)
    assert all(b"def tidy" in part.rest["agent.py"] or b"tidy(" not in part.rest["agent.py"] for part in found)


def test_a_new_file_goes_with_its_last_use():
    source = "from extra import tidy\n" + LIVE.replace("K = 3", "K = 5").replace("return reply", "return tidy(reply)")
    found = rests(tree(LIVE), tree(source, extra_py="def tidy(text):\n    return text\n"))
    assert found["agent.py, line 8"] == tree(LIVE.replace("K = 3", "K = 5"))


def test_each_added_line_of_a_prompt_and_each_deletion_is_a_part():
    live, revised = tree(LIVE, p_txt="A.\nB.\nC.\n"), tree(LIVE, p_txt="B.\nC.\nD.\nE.\n")
    assert {name: rest["p.txt"] for name, rest in rests(live, revised).items()} == {
        "p.txt, lines 3-4": b"B.\nC.\n",
        "p.txt, line 3": b"B.\nC.\nE.\n",
        "p.txt, line 4": b"B.\nC.\nD.\n",
        "p.txt, the deletion above line 1": b"A.\nB.\nC.\nD.\nE.\n",
    }


def test_nothing_that_a_held_refusal_uses_is_a_part():
    helper = (
        "def too_much(text):\n    if len(text) > CAP:\n        return True\n    return text in read('no.txt')\n\n\n"
    )
    live = tree(LIVE + "CAP = 99\n", no_txt="a\n", other_txt="a\n")
    source = LIVE.replace("def answer", helper + "def answer") + "CAP = 9\n"
    source = source.replace("    pay(", "    if too_much(reply):\n        return 'No.'\n    pay(")
    revised = tree(source, no_txt="a\nb\n", other_txt="a\nb\n")
    assert len(rests(live, revised)) >= 5
    assert list(rests(live, revised, [("agent.py", source.splitlines().index("        return 'No.'") + 1)])) == [
        "other.txt, line 2"
    ]


statements = st.lists(st.sampled_from(["a = 1\n", "b = a\n", "if a:\n    c = 2\n", "\n", "def f():\n    return b\n"]))


@given(statements, statements)
def test_every_rest_compiles_and_is_new(before, after):
    live, revised = tree("".join(before)), tree("".join(after))
    for part in parts_of(live, revised):
        ast.parse(part.rest["agent.py"])
        assert part.rest not in (live, revised)
        assert part.size == added_lines(live, revised) - added_lines(live, part.rest)
