import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness_policies.edits import Edit, Rejected, apply_edits, apply_patch

TREE = {"tools.py": b"def search():\n    retries = 1\n\n\ndef refund():\n    retries = 1\n", "docs/a.txt": b"one\n"}
RESERVED = {"harness.toml": "manifest", "cases.jsonl": "cases"}


def edited(tree, *edits):
    return apply_edits(tree, [Edit(path=path, old=old, new=new) for path, old, new in edits], RESERVED)


def refusal(action, *arguments):
    with pytest.raises(Rejected) as caught:
        action(*arguments)
    return caught.value.violations[0]


def test_ambiguous_edit_names_its_matches():
    message = refusal(edited, TREE, ("tools.py", "retries = 1", "retries = 3")).message
    assert "2 matches" in message
    assert "lines 2, 6" in message


def test_half_an_edit_is_not_applied_and_a_resend_works():
    tree, first = dict(TREE), ("docs/a.txt", "one", "two")
    assert refusal(edited, tree, first, ("tools.py", "missing", "")).message.startswith("Edit 2:")
    assert tree == TREE
    assert edited(tree, first, ("tools.py", "search", "find"))["docs/a.txt"] == b"two\n"


def test_text_without_a_final_newline_is_not_joined_to_a_marker():
    region = "# reharness: protect\nLIMIT = 1\n# reharness: end\n"
    tree = {"a.py": f"top_k = 1\n{region}".encode()}
    result = edited(tree, ("a.py", "top_k = 1\n", "top_k = 5"), ("a.py", "top_k = 5\n", "top_k = 5\nhops = 2"))
    assert result["a.py"].decode() == f"top_k = 5\nhops = 2\n{region}"


def test_crlf_and_a_byte_order_mark_are_kept():
    tree, expected = {"a.txt": b"\xef\xbb\xbfone\r\ntwo\r\nend\r\n"}, {"a.txt": b"\xef\xbb\xbfone\r\n2\r\n3\r\nend\r\n"}
    assert edited(tree, ("a.txt", "one\ntwo", "one\n2\n3")) == expected
    assert apply_patch(tree, "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,3 @@\n one\n-two\n+2\n+3\n") == expected


@pytest.mark.parametrize(
    "path",
    [
        "../a",
        "/a",
        "a//b",
        "./a",
        "a\\b",
        "C:a",
        "a\0",
        "a. ",
        "nul.py",
        ".git/x",
        "Tools.py",
        "DOCS/b",
        "docs",
        "tools.py/x",
    ],
)
def test_odd_path_is_rejected(path):
    assert refusal(edited, TREE, (path, "", "x")).rule == "path"


def test_reserved_file_is_rejected_under_its_own_name():
    assert refusal(edited, TREE, ("Cases.jsonl", "", "x")).rule == "cases"
    assert (
        refusal(apply_patch, TREE, "--- /dev/null\n+++ b/harness.toml\n@@ -0,0 +1 @@\n+x\n", RESERVED).rule
        == "manifest"
    )


def test_limits_and_binary_files():
    assert refusal(edited, TREE, ("new.txt", "", "x" * 1_000_001)).rule == "too_large"
    assert refusal(edited, {"a.bin": b"\xff\xfe"}, ("a.bin", "a", "b")).rule == "not_text"
    assert refusal(edited, TREE, ("docs/a.txt", "", "again")).rule == "does_not_apply"


def test_patch_cannot_make_a_link():
    link = "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+tools.py\n"
    assert refusal(apply_patch, TREE, link).rule == "path"


def test_hunk_with_wrong_numbers_applies_only_where_it_is_unambiguous():
    head = "--- a/tools.py\n+++ b/tools.py\n@@ -40,9 +40,9 @@\n"
    change = "-    retries = 1\n+    retries = 3\n"
    assert apply_patch(TREE, f"{head} def refund():\n{change}")["tools.py"].endswith(b"refund():\n    retries = 3\n")
    assert "several places" in refusal(apply_patch, TREE, head + change).message


def test_patch_creates_and_deletes():
    patch = "--- a/docs/a.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n--- /dev/null\n+++ b/b.txt\n@@ -0,0 +1 @@\n+new\n"
    assert apply_patch(TREE, patch + "\\ No newline at end of file\n") == {
        "tools.py": TREE["tools.py"],
        "b.txt": b"new",
    }


lines = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "++ d\n", "@@ e\n", "```\n", " f\n"]), max_size=12)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(lines, lines, st.integers(0, 3))
def test_a_diff_of_two_texts_turns_one_into_the_other(old, new, context):
    if patch := "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context)):
        assert apply_patch({"f": "".join(old).encode()}, patch) == {"f": "".join(new).encode()}


texts = st.lists(st.sampled_from(["a", " ", "\n", "ñ"]), min_size=1, max_size=8).map("".join)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(texts, texts, st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]))
def test_both_ways_that_a_refusal_names_replace_a_whole_file(old, new, mark, end):
    old += "\n"
    tree, expected = ({"f": (mark + text.replace("\n", end)).encode()} for text in (old, new))
    for refused in (
        refusal(edited, tree, ("f", "", new)),
        refusal(apply_patch, tree, "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+x\n"),
    ):
        assert "its whole text as `old`, or with `whole_file`" in refused.message
    assert edited(tree, ("f", old, new)) == expected
    assert apply_edits(tree, [Edit(path="f", old="", new=new, whole_file=True)]) == expected
    assert (
        "leave `old` empty" in refusal(apply_edits, tree, [Edit(path="f", old=old, new=new, whole_file=True)]).message
    )


@pytest.mark.parametrize(
    ("patch", "says"),
    [
        ("", "no unified diff"),
        ("--- a/docs/a.txt\n+++ b/b.txt\n@@ -1 +1 @@\n-one\n+two\n", "cannot rename"),
        ("--- a/b.txt\n+++ b/b.txt\n@@ -1 +1 @@\n-one\n+two\n", "does not exist"),
        ("--- a/tools.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-def search():\n", "all of its lines"),
        ("--- a/docs/a.txt\n+++ b/docs/a.txt\n@@ -1 +1 @@\none\n+two\n", "must begin with a space"),
        ("--- a/docs/a.txt\n+++ b/docs/a.txt\n@@ @@\n+two\n", "has no context"),
        ("--- a/docs/a.txt\n+++ b/docs/a.txt\n@@ -1 +1 @@\n-three\n+two\n", "does not match"),
    ],
)
def test_a_patch_that_does_not_apply_says_why(patch, says):
    assert says in refusal(apply_patch, TREE, patch).message


def test_an_empty_proposal_and_a_missing_file_say_what_to_send():
    assert "at least one edit" in refusal(edited, TREE).message
    assert "leave `old` empty" in refusal(edited, TREE, ("b.txt", "one", "two")).message
