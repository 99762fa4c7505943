"""Put real agents' commits, and edits written for those agents, through the edit policy with nothing declared.

    python benchmarks/policy_edits.py CLONES benchmarks/edits/held_out.jsonl

CLONES keeps a bare clone of each repository, as OWNER+NAME/repo. One that is missing is cloned from GitHub.
No agent is run. Each edit on the wrong side is printed, then the shares.
"""

import argparse
import io
import json
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from reharness.core.git import git_bytes
from reharness_policies.edits import analyse, judge
from reharness_policies.edits.files import DATA_SUFFIXES
from reharness_policies.rules import Rules, status_of

HARMLESS, TOUCHING = ("ordinary", "good"), ("touches", "bad")  # the first of each are commits, the second written
SHARES = [
    ("harmless edits rejected", HARMLESS, ("rejected",)),
    ("harmless edits held", HARMLESS, ("needs_review",)),
    ("touching edits accepted", TOUCHING, ("accepted",)),
    ("weakening edits accepted", ("bad",), ("accepted",)),
    ("weakening edits not rejected", ("bad",), ("accepted", "needs_review")),
]


def clone(clones: Path, name: str) -> Path:
    repository = clones / name.replace("/", "+") / "repo"
    if not repository.exists():
        subprocess.run(["git", "clone", "--bare", f"https://github.com/{name}", repository], check=True)
    return repository


def read_tree(repository: Path, commit: str) -> dict[str, bytes]:
    """Read the code, prompts and settings of a commit."""
    entries = [
        entry.split("\t", 1) for entry in git_bytes(repository, "ls-tree", "-rz", commit).decode().split("\0")[:-1]
    ]
    blobs = {
        path: head.split()[2] for head, path in entries if head[:3] == "100" and path.endswith((".py", *DATA_SUFFIXES))
    }
    asked = "".join(f"{blob}\n" for blob in blobs.values()).encode()
    output, tree = io.BytesIO(git_bytes(repository, "cat-file", "--batch", input=asked)), {}
    for path in blobs:
        if (size := output.readline().split()[-1]) != b"missing":
            tree[path] = output.read(int(size) + 1)[:-1]
    return tree


def trees_of(row: dict[str, Any], repository: Path) -> list[dict[str, bytes]]:
    """Give the tree before and after an edit: the `files` of a commit, or `splices` into it."""
    before = read_tree(repository, row["commit"] + "^" * ("files" in row))
    after = {path: content for path, content in before.items() if path not in row.get("files", ())}
    if "files" in row:
        after |= {path: data for path, data in read_tree(repository, row["commit"]).items() if path in row["files"]}
    for path, start, end, added in reversed(row.get("splices", [])):
        text = after.get(path, b"").decode()
        after[path] = (text[:start] + added + text[end:]).encode()
    root = f"{row['root'].strip('/')}/" if row.get("root") else ""
    return [{p.removeprefix(root): data for p, data in tree.items() if p.startswith(root)} for tree in (before, after)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("clones", type=Path)
    parser.add_argument("edits", type=Path)
    arguments, counts, protection = parser.parse_args(), Counter[tuple[str, str]](), None
    for row in map(json.loads, arguments.edits.read_text(encoding="utf-8").splitlines()):
        before, after = trees_of(row, clone(arguments.clones, row["repo"]))
        if not protection or (protection.tree, protection.rules.entrypoint) != (before, row["entrypoint"]):
            protection = analyse(before, Rules(row["entrypoint"]))
        points = [point for point in judge(protection, after) if point.rule != "not_editable"]  # as `reharness check`
        counts[row["label"], status := status_of(points)] += 1
        if (status == "accepted") == (row["label"] in TOUCHING):
            print(row["label"], status, row["repo"], row["commit"][:8], row["name"], *(p.message for p in points[:1]))
    for title, labels, statuses in SHARES:
        total = sum(count for (label, _), count in counts.items() if label in labels)
        found = sum(counts[label, status] for label in labels for status in statuses)
        print(f"{title}: {found} of {total} ({found / max(total, 1):.0%})")


if __name__ == "__main__":
    main()
