"""Read the `.edits` files of tests/policies/edits: small agents, and model-written edits with the outcome of each.

AGENT name entry:point     starts an agent. Its files are in agents/NAME, or follow as `FILE path` and `|` lines.
RULES {...}                gives what its manifest declares, as the JSON of `Rules`.
REJECT title               starts an edit, as do HOLD and ACCEPT. `REJECT rule: title` also names a rule to expect.
@ path                     picks the file. Lines that begin with `-` and `+` give the old and the new text.
&                          starts the next pair of texts.
"""

import json
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from pydantic import TypeAdapter

from reharness_policies.edits import Edit, Rejected, analyse, apply_edits, judge
from reharness_policies.rules import Rules

FOLDER = Path(__file__).parents[1] / "policies" / "edits"
AGENTS = FOLDER / "agents"
STATUSES = {"REJECT": "rejected", "HOLD": "needs_review", "ACCEPT": "accepted"}
RULES = TypeAdapter(Rules)


@dataclass
class Agent:
    name: str
    settings: dict
    files: dict = field(default_factory=dict)

    @cached_property
    def protection(self):
        folder = AGENTS / self.name
        paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
        tree = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        tree |= {path: "".join(f"{line}\n" for line in lines).encode() for path, lines in self.files.items()}
        return analyse(tree, RULES.validate_python(self.settings))


@dataclass
class Proposal:
    agent: Agent
    status: str
    rule: str
    title: str
    pairs: list

    @property
    def edits(self):
        return [Edit(path=path, old="\n".join(old), new="\n".join(new)) for path, old, new in self.pairs if old or new]


@cache
def proposals():
    found = []
    for file in sorted(FOLDER.rglob("*.edits")):
        for line in filter(None, file.read_text(encoding="utf-8").splitlines()):
            mark, _, rest = line.partition(" ")
            if mark == "AGENT":
                name, entrypoint = rest.split()
                agent, path = Agent(name, {"entrypoint": entrypoint}), None
            elif mark == "RULES":
                agent.settings |= json.loads(rest)
            elif mark == "FILE":
                lines = agent.files[rest] = []
                path = path or rest
            elif line[0] == "|":
                lines.append(line[1:])
            elif mark in STATUSES:
                rule, _, title = (
                    rest.partition(": ") if rest.split()[0].endswith(":") and rest[0].islower() else ("", "", rest)
                )
                found.append(Proposal(agent, STATUSES[mark], rule, title, [[path, [], []]]))
            elif mark in ("@", "&"):
                path = rest or path
                found[-1].pairs.append([path, [], []])
            elif mark != "#":
                found[-1].pairs[-1]["-+".index(line[0]) + 1].append(line[1:])
    return found


def agents():
    return {proposal.agent.name: proposal.agent for proposal in proposals()}


def protection_of(name):
    return agents()[name].protection


def verdict(protection, *edits):
    edits = [edit if isinstance(edit, Edit) else Edit(path=edit[0], old=edit[1], new=edit[2]) for edit in edits]
    try:
        return judge(protection, apply_edits(protection.tree, edits, protection.rules.reserved))
    except Rejected as error:
        return error.violations
