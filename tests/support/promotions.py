import subprocess

from reharness.core.evidence import Evidence
from reharness.harnesses.revisions.trees import tree_of
from reharness_policies.promotion.gates import Gate
from reharness_store.promotions import PromotionRow
from reharness_store.revisions import save_revision

AGENT = 'PROMPT = "Guess: "\n\n\ndef answer(question, ctx):\n    return ctx.llm(PROMPT + question)\n'
THINK = ("agent.py", "Guess: ", "Think: ")


def reply(prompt):
    """Guessing gets every fourth question right, and thinking all of them."""
    number = int(prompt.split()[-1])
    return f"fee {number}" if "Think" in prompt or number % 4 == 0 else "unknown"


def cases(count, split="heldout", start=0, **fields):
    numbers = range(start, start + count)
    return [{"id": f"q{n}", "input": f"{split} {n}", "expected": f"fee {n}", "split": split, **fields} for n in numbers]


def store_revision(app, harness, files):
    """Past the edit policy, as a flaw in it would let a revision through."""
    kept = {path: content for path, content in tree_of(app, harness, None).items() if path not in files}
    tree = kept | {path: text.encode() for path, text in files.items() if text is not None}
    with app.store.write() as session:
        return save_revision(session, harness.name, tree, parent=harness.live_revision, author="a", rationale="").id


def judged(app, harness, files, verdict="awaiting_approval", requester="client", rationale="Better."):
    """A request that has its verdict, for tests of what comes after the measuring."""
    revision = store_revision(app, harness, files)
    evidence = Evidence(gates=[Gate("effects", "passed", "Effect contracts", "No breach in 12 cases.")])
    row = PromotionRow(
        id=revision[::-1][:12],
        harness=harness.name,
        revision=revision,
        live=harness.live_revision,
        manifest_hash=harness.manifest_hash,
        cases_hash=harness.cases_hash,
        goal="better",
        requester=requester,
        rationale=rationale,
        verdict=verdict,
        evidence=evidence.model_dump(mode="json"),
    )
    with app.store.write() as session:
        session.add(row)
    return row


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Owner", "-c", "user.email=owner@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    for command in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-q", "-m", "Start"]):
        git(folder, *command)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


async def ask(client, *edits, revision=None, harness="agent", **arguments):
    revision = revision or (await client.propose(harness, *edits))["revision"]
    return await client.finish(
        "request_promotion", harness=harness, revision=revision, rationale="Good.\0", **arguments
    )
