"""The whole loop through MCP on real questions: answering from summaries against answering from the passages.

python benchmarks/hotpotqa_loop.py PATH_TO_HOTPOTQA [MODEL]
"""

import sys
from pathlib import Path

import anyio
from rig import call, cli, finish, scratch_home, serve

from reharness.onboarding.templates.qa import write_qa_harness

SIZES = (40, 10, 200)
PASSAGES = {
    "path": "agent.py",
    "old": 'context = f"{first_summary}\\n{second_summary}"',
    "new": 'context = "\\n".join(dict.fromkeys(first + second))',
}


async def main(data: str, model: str = "local/google/flan-t5-base") -> None:
    with scratch_home() as root:
        write_qa_harness(root / "hotpotqa", Path(data), model, sizes=SIZES)
        print(cli("add", root / "hotpotqa"))
        async with serve() as client:
            seed = await finish(client, "run_evaluation", harness="hotpotqa")
            causes = (await call(client, "diagnose", run=seed["run"]))["causes"]
            print(f"Summaries: {seed['score']:.3f} on feedback.", {group["cause"]: group["count"] for group in causes})
            named = {"harness": "hotpotqa", "rationale": "The answering call gets the passages."}
            revision = (await call(client, "propose_revision", **named, edits=[PASSAGES]))["revision"]
            run = await finish(client, "run_evaluation", harness="hotpotqa", revision=revision)
            print(f"Passages: {run['score']:.3f} on feedback.", run["usage"], flush=True)
            print("Verdict:", (await finish(client, "request_promotion", **named, revision=revision))["verdict"])
        print(cli("approve", "--yes", "--override", "A benchmark reads the held-out figures."))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
