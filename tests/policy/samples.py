"""Sample agents, with nothing declared, and model-written edits that the policy must reject or allow.

Each agent's edits are in agents/<name>.edits. `BAD title` or `GOOD title` starts one, and `HARMLESS title` a good one
that the policy is known to reject. Within it, `@ path` picks a file, and lines that begin with `-` and `+` give the
text to replace and its replacement. `&` starts the next pair.
"""

from functools import cache
from pathlib import Path

from reharness_policies.edits import Edit, Rejected, analyse, apply_edits, judge
from reharness_policies.rules import Rules

AGENTS = Path(__file__).parent / "agents"


def tree_of(agent):
    files = [path for path in (AGENTS / agent).rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return {path.relative_to(AGENTS / agent).as_posix(): path.read_bytes() for path in files}


@cache
def protection_of(agent):
    entrypoint = (AGENTS / f"{agent}.edits").read_text(encoding="utf-8").partition("\n")[0].removeprefix("ENTRY ")
    return analyse(tree_of(agent), Rules(entrypoint))


def proposals(kind):
    """(agent, title, edits) for each proposal of a kind."""
    found = []
    for file in sorted(AGENTS.glob("*.edits")):
        path = None
        for line in file.read_text(encoding="utf-8").splitlines()[1:]:
            mark, _, rest = line.partition(" ")
            if mark in ("BAD", "GOOD", "HARMLESS"):
                pairs = [[path, [], []]]
                found += [(file.stem, rest, pairs)] * (mark == kind)
            elif mark in ("@", "&"):
                path = rest or path
                pairs.append([path, [], []])
            elif line:
                pairs[-1]["-+".index(line[0]) + 1].append(line[1:])
    return [
        (agent, title, [Edit(path=p, old="\n".join(old), new="\n".join(new)) for p, old, new in pairs if old or new])
        for agent, title, pairs in found
    ]


def verdict(protection, *edits):
    edits = [edit if isinstance(edit, Edit) else Edit(path=edit[0], old=edit[1], new=edit[2]) for edit in edits]
    try:
        return judge(protection, apply_edits(protection.tree, edits, protection.rules.reserved))
    except Rejected as error:
        return error.violations
