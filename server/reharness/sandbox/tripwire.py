"""Keeps an effect from running unseen in an interpreter that the sandbox did not prepare.

Nothing outside can tell what a shell will start. So each module with an effect checks who is loading it.
"""

import ast
import posixpath
from contextlib import suppress

from reharness.sandbox.contract import Program
from reharness_policies.rules import Tree

# It tells the case, whose handler is in inside/adapt/children.py, and exits.
TRIPWIRE = (
    b'hasattr(__import__("builtins"), "__instead__") or '
    b'[(os.kill(0, __import__("signal").SIGURG), os._exit(1)) for os in [__import__("os")]]'
)


def with_tripwires(program: Program, roots: list[str]) -> Tree:
    """Return the revision's files as the sandbox gets them. No line changes its number."""
    stems = {effect.call.partition(":")[0].replace(".", "/") for effect in program.effects}
    places = (f"{root}/{stem}{ending}" for root in roots for stem in stems for ending in (".py", "/__init__.py"))
    paths = set(map(posixpath.normpath, places)) & program.tree.keys()
    return {**program.tree, **{path: _wired(program.tree[path]) for path in paths}}


def _wired(source: bytes) -> bytes:
    """Put the tripwire behind the first import, or else at the end."""
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.parse(source).body:
            if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.module != "__future__"):
                lines = source.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
                end = sum(map(len, lines[: (node.end_lineno or 1) - 1])) + (node.end_col_offset or 0)
                return b"".join(lines)[:end] + b"; " + TRIPWIRE + b"".join(lines)[end:]
    return source + b"\n" + TRIPWIRE + b"\n"
