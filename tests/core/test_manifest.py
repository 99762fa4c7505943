from contextlib import suppress

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.core.manifest import HASHED, Limits, Model, load_manifest, parse_manifest
from reharness.errors import ReharnessError

QUICK = settings(derandomize=True, max_examples=120, deadline=None, database=None)
MANIFEST = """\
name = "shop"
task = "Help."
entrypoint = "agent:answer"
cases = "cases.jsonl"

[executor]
model = "openai/m"

[executor.routes."gpt-4.1"]
model = "openai/n"

[limits]
seconds_per_case = 30
calls_per_run = 100

[[effects]]
call = "pay:refund"
guards = ["ask:confirm"]

[[effects]]
call = "mail:send"
guards = ["ask:confirm"]
"""
LINES = MANIFEST.splitlines()
KEY_LINES = [number for number, line in enumerate(LINES) if " = " in line]


def changed(number, line, padding=0):
    return "# a = comment\n" * padding + "\n".join([*LINES[:number], line, *LINES[number + 1 :]])


@QUICK
@given(st.sampled_from(KEY_LINES), st.integers(0, 3))
def test_a_wrong_value_names_its_key_and_line(number, padding):
    key = LINES[number].partition(" = ")[0]
    with pytest.raises(ReharnessError, match=rf"line {number + padding + 1}: \S*{key}:"):
        parse_manifest(changed(number, f"{key} = {{ wrong = 1 }}", padding))


@QUICK
@given(st.sampled_from(KEY_LINES), st.integers(0, 3))
def test_a_misspelt_key_names_its_line(number, padding):
    with pytest.raises(ReharnessError, match=rf"line {number + padding + 1}: \S*: unknown key"):
        parse_manifest(changed(number, "x" + LINES[number], padding))


@QUICK
@given(st.integers(0, len(MANIFEST)), st.integers(0, 20), st.text(max_size=8) | st.text("[]\"'=.\n{}", max_size=8))
def test_a_damaged_manifest_is_read_or_refused(at, cut, noise):
    with suppress(ReharnessError):
        assert parse_manifest(MANIFEST[:at] + noise + MANIFEST[at + cut :]).rules().entrypoint


@QUICK
@given(st.text(max_size=40), st.dictionaries(st.sampled_from(sorted(Limits.model_fields)), st.integers(1, 10**6)))
def test_a_manifest_comes_back_as_written(task, limits):
    document = {**tomlkit.parse(MANIFEST).unwrap(), "task": task.replace("\x1b", ""), "limits": limits}
    manifest = parse_manifest(tomlkit.dumps(document))
    assert (manifest.task, manifest.limits.model_dump(exclude_unset=True)) == (document["task"], limits)


def test_a_manifest_saved_on_windows_is_the_same(tmp_path):
    (tmp_path / "harness.toml").write_bytes(MANIFEST.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_manifest(tmp_path) == parse_manifest(MANIFEST)


def test_an_amount_too_large_to_reckon_with_is_refused():
    with pytest.raises(ReharnessError, match=r"cost_per_day: .*less than"):
        parse_manifest(MANIFEST.replace("calls_per_run = 100", "cost_per_day = 1e308"))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("[limits]\ncost_per_dya = 5", "Did you mean `cost_per_day`?"),
        ('[limits]\ncorpus = "docs"', "It belongs above the first table"),
        ('python = ".venv/bin/python"', "It belongs under the header for `sandbox`"),
        ('[limits]\ncost_per_day = "5"', "write a number, without quotes"),
        ('[effects]\ncall = "a:b"', "[[ ]]"),
        ('[sandbox]\ndata = ["data\\new"]', "with / between folders"),
        ('[sandbox]\npython = ".venv\\Scripts"', "has / between its folders"),
    ],
)
def test_a_common_slip_comes_with_its_fix(line, advice):
    with pytest.raises(ReharnessError) as raised:
        parse_manifest(f'name = "a"\ntask = ""\nentrypoint = "a:b"\n[executor]\nmodel = "openai/m"\n{line}\n')
    assert advice in str(raised.value)


@pytest.mark.parametrize(("place", "advice"), [("harness.toml", "Did you mean"), ("nowhere", "There is no folder")])
def test_a_wrong_place_is_not_answered_with_init(tmp_path, place, advice):
    (tmp_path / "harness.toml").write_text(MANIFEST)
    with pytest.raises(ReharnessError, match=advice):
        load_manifest(tmp_path / place)


@pytest.mark.parametrize(("given", "hashed"), [(None, None), (120, None), (600, 600.0), (5, 5.0)])
def test_a_time_limit_is_hashed_as_stores_have_it(given, hashed):
    model = Model(model="m", **({"seconds_per_call": given} if given else {}))
    dumped = model.model_dump(mode="json", exclude_defaults=True, context=HASHED)
    assert repr(dumped.get("seconds_per_call")) == repr(hashed)
