import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.core import jsonstream
from reharness.core.jsonstream import Damage, read_values

VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.lists(st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1), max_size=5)
QUICK = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def read(text, chunk=3):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonstream, "CHUNK", chunk)
        return [(line, value) for line, value, _ in read_values(io.StringIO(text))]


@QUICK
@given(RECORDS, st.sampled_from([None, 0, 2]), st.integers(1, 60))
def test_values_and_their_lines_come_back_wherever_a_chunk_ends(records, indent, chunk):
    texts = [json.dumps(record, indent=indent) + "\n" for record in records]
    lines = [1 + "".join(texts[:number]).count("\n") for number in range(len(texts))]
    assert read("".join(texts), chunk) == list(zip(lines, records, strict=True))


@QUICK
@given(RECORDS, RECORDS, st.integers(1, 25), st.integers(1, 60))
def test_a_line_that_was_cut_costs_no_other(before, after, kept, chunk):
    cut = '{"a": [1, {"b": "text"}], "c": 2}'[:kept]
    found = read("\n".join([*map(json.dumps, before), cut, *map(json.dumps, after)]), chunk)
    assert [value for _, value in found if not isinstance(value, Damage)] == before + after
    assert [line for line, value in found if isinstance(value, Damage)] == [len(before) + 1]


def test_a_value_over_the_limit_ends_the_reading(monkeypatch):
    monkeypatch.setattr(jsonstream, "MAX_VALUE", 100)
    (_, first), (_, second) = read("{}\n" + json.dumps(list(range(500)), indent=1))
    assert first == {}
    assert "Save the file as JSONL" in second.reason
