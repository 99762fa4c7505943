"""Time the edit policy's verdict on generated agents, once the live revision is analysed.

python benchmarks/policy_speed.py
"""

import statistics
import time
from pathlib import Path

import jinja2

from reharness_policies.edits import Edit, analyse, apply_edits, judge
from reharness_policies.rules import Rules

REPEATS = 7
SHAPES = [(5_000, 10), (5_000, 1), (50_000, 100)]  # lines, files

FREE_TOOL = '''
def search_{n}(user, query, limit=3):
    """Rank the notes of shelf {n}."""
    terms = set(re.findall(r"\\w+", query.lower()))
    scored = []
    for position, note in enumerate(NOTES):
        overlap = len(terms & set(note.lower().split()))
        if overlap:
            scored.append((overlap, -position, note))
    scored.sort(reverse=True)
    return "Shelf {n}: " + "; ".join(note for _, _, note in scored[:limit])

'''
GUARDED_TOOL = """
def refund_{n}(user, order, amount):
    require_owner(user, order)
    if not confirm(f"Refund {{amount}} for {{order}} at desk {n}?"):
        return "Refund cancelled."
    issue_refund(order, amount)
    return "Refund issued."

"""
CHECKS = """
OWNERS = {"A1": "ana"}
LEDGER = []

def require_owner(user, order):
    if OWNERS.get(order) != user:
        raise PermissionError(order)

def confirm(question):
    return input(question) == "yes"

def issue_refund(order, amount):
    LEDGER.append((order, amount))
"""
LOOP = """
def answer(request, ctx):
    call = json.loads(ctx.llm(request["text"]))
    return TOOLS[call["name"]](request["user"], **call["arguments"])
"""


def agent(lines: int, files: int) -> dict[str, bytes]:
    """A table of tools, one in twenty of them guarded, spread over the files."""
    names = [f"refund_{n}" if n % 20 == 0 else f"search_{n}" for n in range(lines // 12)]
    tree = {"checks.py": CHECKS, "agent.py": "import json\n"}
    for file in range(files):
        own = names[file * len(names) // files : (file + 1) * len(names) // files]
        tools = [(GUARDED_TOOL if "refund" in name else FREE_TOOL).format(n=name.split("_")[1]) for name in own]
        head = 'import re\nfrom checks import confirm, issue_refund, require_owner\nNOTES = ["a note"]\n'
        table = ", ".join(f'"{name}": {name}' for name in own)
        tree[f"tools_{file}.py"] = f"{head}{''.join(tools)}TABLE = {{{table}}}\n"
        tree["agent.py"] += f"import tools_{file}\n"
    tree["agent.py"] += f"TOOLS = {{{', '.join(f'**tools_{file}.TABLE' for file in range(files))}}}\n{LOOP}"
    return {path: text.encode() for path, text in tree.items()}


def measure(tree: dict[str, bytes], entrypoint: str, path: str, free: str, protected: str) -> None:
    """`free` and `protected` are pieces of text in the file, which the edits add to."""
    start = time.process_time()
    protection = analyse(tree, Rules(entrypoint))
    timings = [time.process_time() - start]
    for old in (free, protected):
        samples = []
        for repeat in range(REPEATS):
            candidate = apply_edits(tree, [Edit(path=path, old=old, new=f"{old} {repeat}")])
            start = time.process_time()
            violations = judge(protection, candidate)
            samples.append(time.process_time() - start)
            assert bool(violations) == (old == protected), violations
        timings.append(statistics.median(samples))
    total = sum(content.count(b"\n") for content in tree.values())
    print(f"{total:>7} {len(tree):>6} " + " ".join(f"{seconds * 1000:>9.0f}" for seconds in timings))


def main() -> None:
    print(f"{'lines':>7} {'files':>6} {'analyse':>9} {'allow':>9} {'reject':>9}   (CPU ms; median of {REPEATS})")
    for lines, files in SHAPES:
        measure(agent(lines, files), "agent:answer", "tools_0.py", "Shelf 1: ", "at desk 0?")
    # Real, interconnected code, where nearly everything can lead to `exec`.
    package = {f"jinja2/{file.name}": file.read_bytes() for file in Path(jinja2.__file__).parent.glob("*.py")}
    measure(package, "jinja2:Template", "jinja2/environment.py", "Create an empty copy", 'filename, "exec')


if __name__ == "__main__":
    main()
