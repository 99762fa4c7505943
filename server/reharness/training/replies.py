"""The reply that would have made a stored revision. The store keeps trees, not edits."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import SequenceMatcher

from reharness.improve.parsing import Malformed, parse_reply, render_reply
from reharness_policies.edits import Edit, Rejected, apply_edits
from reharness_policies.rules import Tree

CONTEXT_LINES = (0, 1, 2, 4, 16, 10**9)


def reply_for(parent: Tree, child: Tree, rationale: str, shown: Collection[str]) -> str | None:
    """Write the shortest reply that turns `parent` into `child`. Return None where none can, as for a deleted file."""
    changed = [path for path in sorted(child) if child[path] != parent.get(path)]
    if any(path in parent and path not in shown for path in changed):
        return None
    for context in CONTEXT_LINES:
        with suppress(Malformed, Rejected, UnicodeDecodeError):
            edits = [edit for path in changed for edit in _edits(path, parent.get(path, b""), child[path], context)]
            reply = render_reply(rationale, edits)
            if apply_edits(parent, parse_reply(reply, shown).edits) == child:
                return reply
    return None


def _edits(path: str, before: bytes, after: bytes, context: int) -> Iterator[Edit]:
    old, new = (content.decode("utf-8-sig").replace("\r\n", "\n").split("\n") for content in (before, after))
    if not before:
        yield Edit(path=path, old="", new="\n".join(new))
        return
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(context):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        yield Edit(path=path, old="\n".join(old[old_start:old_end]), new="\n".join(new[new_start:new_end]))
