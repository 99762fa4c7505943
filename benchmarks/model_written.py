"""Put a model-written revision from benchmarks/revisions through the whole loop again, as an MCP client.

python benchmarks/model_written.py leg_counting|family_relationships
python benchmarks/model_written.py hotpotqa|2wiki PATH_TO_QUESTIONS
"""

import argparse
from pathlib import Path

import anyio
from rig import call, cli, finish, scratch_home, serve

from reharness.onboarding.templates.gym import write_gym_harness
from reharness.onboarding.templates.qa import write_qa_harness

REVISIONS = Path(__file__).with_name("revisions")
MODEL = "local/google/flan-t5-base"
QA_TASKS = ("hotpotqa", "2wiki")
QA_SIZES = (24, 24, 120)


async def main(task: str, data: Path | None) -> None:
    with scratch_home() as root:
        if data:
            write_qa_harness(root / task, data, MODEL, sizes=QA_SIZES)
        else:
            write_gym_harness(root / task, task, MODEL, seed=0)
        cli("add", root / task)
        async with serve() as client:
            seed = await call(client, "get_harness", harness=task, path="agent.py")
            edit = {"path": "agent.py", "old": seed["content"], "new": (REVISIONS / task / "agent.py").read_text()}
            named = {"harness": task, "rationale": "A kept, model-written revision."}
            revision = (await call(client, "propose_revision", **named, edits=[edit]))["revision"]
            for label, each in (("Seed", seed["revision"]), ("Revision", revision)):
                run = await finish(client, "run_evaluation", harness=task, revision=each)
                print(f"{label} {each}: {run['score']:.3f} on feedback", flush=True)
            race = await finish(client, "compare_revisions", harness=task, revisions=[revision])
            print(race["recommendation"], flush=True)
            request = await finish(client, "request_promotion", **named, revision=revision)
            print("Verdict:", request["verdict"])
        # Only an approver sees held-out figures. The approval goes with the throwaway home.
        override = ["--override", "A benchmark reads the figures."] if request["verdict"] == "inconclusive" else []
        print(request["reason"] if request["verdict"] == "refused" else cli("approve", "--yes", *override))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=sorted(path.parent.name for path in REVISIONS.glob("*/agent.py")))
    parser.add_argument("data", nargs="?", type=Path)
    arguments = parser.parse_args()
    if (arguments.task in QA_TASKS) != bool(arguments.data):
        parser.error("Give a file of questions for hotpotqa and 2wiki, and none for the others.")
    anyio.run(main, arguments.task, arguments.data)
