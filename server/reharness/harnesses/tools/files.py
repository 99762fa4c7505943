"""A revision's files as a client reads them: a row for each, and one file in pages."""

from difflib import get_close_matches

from reharness.core.paging import ROOM, fitting, next_offset, sent_size
from reharness.core.text import clip
from reharness.errors import ReharnessError
from reharness.harnesses.tools.models import File, HarnessView, ProtectedLines
from reharness_policies.edits import Protection
from reharness_policies.rules import Tree

PAGE_CHARACTERS = 6000


def file_row(tree: Tree, protection: Protection, path: str) -> File:
    runs: list[list[int]] = []
    for span in sorted(protection.lines(path), key=lambda span: span.start):
        if runs and span.start <= runs[-1][1] + 1:
            runs[-1][1] = max(runs[-1][1], span.end)
        else:
            runs.append([span.start, span.end])
    lines = [str(start) if start == end else f"{start}-{end}" for start, end in runs]
    summary = ", ".join(lines[:20]) + (f" and {len(lines) - 20} more" if len(lines) > 20 else "")
    return File(path=path, bytes=len(tree[path]), editable=path in protection.editable, protected_lines=summary)


def with_file(view: HarnessView, tree: Tree, protection: Protection, path: str, offset: int) -> HarnessView:
    if path not in tree:
        raise ReharnessError(
            f"The revision has no file {path!r:.200}. {_likely_files(tree, path[-200:])} "
            "Call `get_harness` without `path` for the files."
        )
    text = tree[path].decode(errors="replace")
    first, size, spans = text.count("\n", 0, offset) + 1, PAGE_CHARACTERS, protection.lines(path)
    while True:  # escapes and protected lines take room too
        content = text[offset : offset + size]
        if offset + size < len(text) and "\n" in content:
            content = content[: content.rindex("\n") + 1]
        last = first + content.count("\n")
        protected = [
            ProtectedLines(start=span.start, end=span.end, reason=clip(span.reason, 400))
            for span in spans
            if span.start <= last and span.end >= first
        ]
        if size < 100 or sent_size([content, protected]) <= ROOM:
            break
        size //= 2
    view.path, view.content, view.first_line, view.protected = path, content, first, fitting(protected, ROOM)
    view.next_offset = next_offset(offset + len(content), len(text))
    return view


def _likely_files(tree: Tree, path: str) -> str:
    """Suggest files by name alone, since the usual slip is in the folders before it."""
    names = {file: file.rpartition("/")[2] for file in sorted(tree)}
    close = get_close_matches(path.replace("\\", "/").rpartition("/")[2], names.values(), 1, cutoff=0.8)
    if likely := [f"{file!r:.200}" for file, name in names.items() if name in close][:3]:
        return f"Did you mean {' or '.join(likely)}?"
    return "The manifest, the cases and the scorer are never shown."
