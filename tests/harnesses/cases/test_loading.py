import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.errors import ReharnessError
from reharness.harnesses.cases.loading import MAX_FILE_BYTES, read_cases

QUICK = settings(derandomize=True, max_examples=120, deadline=None, database=None)
ROWS = [("Price, with tax?", "1,5 €"), ('Say "hi";\nthen go', "007")]
CLEAN = 'input,expected\n"Price, with tax?","1,5 €"\n"Say ""hi"";\nthen go",007\n'
LINES = "".join(json.dumps({"input": asked, "expected": expected}) + "\n" for asked, expected in ROWS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")

    def read(name, content, scorer="exact_match"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cases(folder / name, scorer)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("a.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", 'Question; Answer;\nPrice, with tax?;1,5 €;\n;;\n\n"Say ""hi"";\nthen go";007;\n'),
        ("a.csv", "Questions for March,\n,\n" + CLEAN),
        ("a.csv", "Question,\n" + CLEAN + "input,expected\n"),
        ("a.tsv", 'Expected Output\tNotes\tINPUT\n1,5 €\tx\tPrice, with tax?\n007\t\t"Say ""hi"";\nthen go"'),
        ("a.jsonl", LINES),
        ("a.jsonl", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n")),
        ("a.json", LINES),
        ("a.json", json.dumps([{"question": q, "answer": a, "source": "x"} for q, a in ROWS], indent=2)),
        ("a.json", json.dumps({"cases": [{"Input": q, "Expected": a, "split": None} for q, a in ROWS]})),
    ],
)
def test_files_as_people_save_them_give_the_same_cases(read, name, content):
    cases = read(name, content)
    assert [(case.input, case.expected) for case in cases] == ROWS
    assert cases == read("clean.jsonl", LINES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LINES + '{"input": "x", "expected": }', "line 3: this is not valid JSON"),
        ("a.jsonl", LINES + '\n{"input": "x", "expceted": "y"}', "line 4: unknown key 'expceted'.*`expected`"),
        ("a.jsonl", '{"input": "x", "expected": "y", "guard": {}}', "Did you mean `guards`"),
        ("a.jsonl", '{"input": "x"}', "line 1: The case has nothing to check"),
        ("a.jsonl", '{"input": "x", "expected": " "}', "`expected` is empty"),
        ("a.jsonl", '{"input": "x", "expected": NaN}', "NaN"),
        ("a.jsonl", '{"input": [1e999], "expected": 1}', "Infinity"),
        ("a.jsonl", '{"input": "\\ud800", "expected": 1}', "surrogate"),
        ("a.jsonl", '{"input": "x", "expected": 1, "expected": 2}', "'expected' stands twice"),
        ("a.jsonl", '{"query": "x", "prompt": "y", "expected": 1}', "both 'query' and 'prompt'"),
        ("a.jsonl", '{"input": "x", "expected": 1, "split": "secret"}', "split`: .*'heldout'"),
        ("a.jsonl", '{"id": 1, "input": "x", "expected": 1}\n' * 2, "line 2: the id '1' is already used at line 1"),
        ("a.jsonl", '{"expected": 1, "input": ' + "[" * 70 + "]" * 70 + "}", "nested more than 64"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.json", '[{"input": "x", "expected": 1}, "y"]', "item 2: a case is an object"),
        ("a.json", '{"input": {"0": "a", "1": "b"}, "expected": {"0": "c", "1": "d"}}', "seems to hold columns"),
        ("a.json", '{"input": ["a", "b"], "expected": ["c", "d"]}', "seems to hold columns"),
        ("a.csv", "input,expected\n" + "a,b\n" * 200_001, "over 200,000 cases"),
        ("a.csv", "What is 2+2?,4\n", "no header row"),
        ("a.csv", "input,expected\nHello, world,hi\n", "row 2: there are more cells"),
        ("a.csv", "input,expected,\nHello, world,hi\n", "row 2: there are more cells"),
        ("a.csv", 'input,expected\na,b\n"never closed,c\nd,e\n', "row 3: a quotation mark"),
        ("a.csv", "input,expected,expected\na,b,c\n", "two columns"),
        ("a.csv", "input,expected\n\na,\n", "row 3: The case has nothing to check"),
        ("a.csv", "input,expected,turns\na,b,yes\n", "`turns` cell must hold JSON"),
        ("a.csv", CLEAN.encode("cp1252"), "not UTF-8"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.xlsx", "PK", "Save it as .jsonl"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_place(read, name, content, message):
    with pytest.raises(ReharnessError, match=message):
        read(name, content)


def test_a_spreadsheet_can_hold_every_field(read):
    [case] = read(
        "a.csv",
        "ID;input.user;input.text;Expected;Split;Must pass;Evidence;Turns;Effects\n"
        '12;ana;Refund me;["Done", "OK"];Held-out;TRUE;Refunds are free.;["yes"];[{"call": "pay:refund"}]\n',
    )
    assert case.model_dump(exclude_defaults=True) == {
        "id": "12",
        "input": {"user": "ana", "text": "Refund me"},
        "expected": ["Done", "OK"],
        "split": "heldout",
        "must_pass": True,
        "evidence": ["Refunds are free."],
        "turns": ["yes"],
        "effects": [{"call": "pay:refund"}],
    }


def test_aliases_join_the_answer_and_a_test_split_stays_hidden(read):
    [case] = read("a.jsonl", '{"question": "q", "answer": "NYC", "answer_aliases": ["New York"], "split": "test"}')
    assert (case.expected, case.split) == (["NYC", "New York"], "heldout")


def test_ids_survive_new_rows_and_tell_duplicates_apart(read):
    before = read("a.jsonl", LINES)
    after = read("a.jsonl", '{"input": "new", "expected": "x"}\n' + LINES * 2)
    assert after[1:3] == before
    assert len({case.id for case in after}) == 5


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(ReharnessError, match="There is no case file"):
        read_cases(tmp_path / "a.csv", "f1")
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ReharnessError, match="over the limit"):
        read_cases(tmp_path / "a.csv", "f1")


values = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)
cells = st.text("ab1é ,;|\t\"'\n\u2028", max_size=12).map(lambda text: f"x{text}x")


@QUICK
@given(st.lists(values, max_size=4), st.sampled_from([None, 2]), st.booleans())
def test_any_json_input_comes_back(read, inputs, indent, ascii_only):
    text = "\n".join(json.dumps({"input": x, "expected": "a"}, indent=indent, ensure_ascii=ascii_only) for x in inputs)
    assert [case.input for case in read("a.jsonl", text)] == inputs


@QUICK
@given(st.lists(st.tuples(cells, cells), max_size=5), st.sampled_from(",;\t|"), st.booleans())
def test_any_table_comes_back(read, rows, separator, quote_all):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=int(quote_all)).writerows([("Input", "Expected"), *rows])
    assert [(case.input, case.expected) for case in read("a.csv", text.getvalue())] == rows


@QUICK
@given(st.sampled_from([("a.csv", CLEAN), ("a.jsonl", LINES)]), st.integers(0, 90), st.integers(0, 5), st.binary())
def test_a_damaged_file_is_read_or_refused(read, sample, at, cut, noise):
    name, content = sample[0], sample[1].encode()
    with suppress(ReharnessError):
        assert all(case.expected is not None for case in read(name, content[:at] + noise + content[at + cut :]))


@QUICK
@given(st.dictionaries(st.sampled_from(["id", "aliases", "split", "evidence", "guards", "turns", "effects"]), values))
def test_fields_of_any_type_are_read_or_refused(read, fields):
    with suppress(ReharnessError):
        assert len(read("a.jsonl", json.dumps({"input": "q", "expected": "a", **fields}))) == 1
