"""Tells whether an agent may change its course when its waits add up.

Only such an agent's slow cases are run again, which doubles their CPU. A time-out around a call needs no guess, since
the gateway sees that the call was abandoned.
"""

import ast
import re
import warnings

from reharness_policies.rules import Tree

TIMER = re.compile(rb"max_execution_time|stop_after_delay|TimeoutTermination|\b(Timer|alarm|setitimer|call_later)\(")
CLOCK = re.compile(rb"\b(time|monotonic|perf_counter|(utc)?now|default_timer)(_ns)?\b[(,)\n]|deadline")
TIME = re.compile(
    r"time(?!s\b)|monotonic|perf_counter|clock|\bnow|elapsed|deadline|remaining|left|seconds|duration|latency|took|spent"
    r"|\bstart(ed)?\b|\bd?t\d?\b",
    re.I,
)


def may_have_deadline(tree: Tree) -> bool:
    """Look for a timer, or for a file that reads a clock and compares a time."""
    sources = (content for path, content in tree.items() if path.endswith(".py"))
    return any(TIMER.search(source) or (CLOCK.search(source) and _compares_time(source)) for source in sources)


def _compares_time(source: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
        return any(
            isinstance(node, ast.Compare)
            and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            and TIME.search(ast.unparse(node))
            for node in ast.walk(module)
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the agent's Python may be newer than ours
        return True
