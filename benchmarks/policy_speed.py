"""Measure the CPU time of `reharness init` and of later verdicts, on two large agents beside a toy one.

    python benchmarks/policy_speed.py CLONES

CLONES is as for policy_edits.py. Each figure is a whole process, so it includes start-up.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from policy_edits import clone, read_tree

from reharness.core.git import git_bytes

REHARNESS = Path(sys.executable).with_name("reharness")
TOY = {"agent.py": b"def answer(question, ctx):\n    return ctx.llm(question)\n", "other.py": b"import agent\n"}
# The repository, its commit and entry point, and two modules to edit: one of prompts, and one that holds checks.
AGENTS = [
    ("toy", "", "agent:answer", "agent.py", "agent.py"),
    ("Aider-AI/aider", "5dc9490", "aider.main:main", "aider/coders/editblock_prompts.py", "aider/coders/base_coder.py"),
    ("gptme/gptme", "d27f98d3a", "gptme.cli.main:main", "gptme/prompts/templates.py", "gptme/tools/shell.py"),
]
FUNCTION = b'\n\ndef shorten(text):\n    return text + "Keep it short."\n'
IMPORT = b"import math\n"  # All that read the top of the module is sliced again.


def cpu_seconds(folder: Path, home: Path, *arguments: str) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, environment = used(), {**os.environ, "REHARNESS_HOME": str(home), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    subprocess.run([REHARNESS, *arguments], cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return used() - start


def measure(tree: dict[str, bytes], entrypoint: str, edited: list[str], home: Path) -> list[float]:
    folder = home / "agent"
    for path, content in tree.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    model = ["--model", "openai/none", "--api-base", "http://127.0.0.1:9/v1"]
    times = [cpu_seconds(folder, home, "init", "--entrypoint", entrypoint, *model)]
    for arguments in (["init"], ["add", "."], ["-c", "user.name=x", "-c", "user.email=x@x.invalid", "commit", "-mx"]):
        git_bytes(folder, *arguments)
    cpu_seconds(folder, home, "check")  # It saves the analysis.
    for path, added in zip([*edited, edited[-1]], [FUNCTION, FUNCTION, IMPORT], strict=True):
        (folder / path).write_bytes(tree[path] + added)
        times.append(cpu_seconds(folder, home, "check"))
        (folder / path).write_bytes(tree[path])
    return times


def main() -> None:
    print(f"{'CPU seconds':<16} {'init':>6} {'check, prompts':>15} {'check, core':>12} {'check, import':>14}")
    for name, commit, entrypoint, *edited in AGENTS:
        tree = read_tree(clone(Path(sys.argv[1]), name), commit) if commit else TOY
        with tempfile.TemporaryDirectory() as home:
            first, prompts, core, imported = measure(tree, entrypoint, edited, Path(home))
        print(f"{name:<16} {first:>6.1f} {prompts:>15.1f} {core:>12.1f} {imported:>14.1f}", flush=True)


if __name__ == "__main__":
    main()
