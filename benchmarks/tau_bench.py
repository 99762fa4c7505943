"""Replay tau-bench's recorded conversations through the template, and compare each reward with the recorded one.

python benchmarks/tau_bench.py CLONE CLONE/historical_trajectories/gpt-4o-airline.json

A stub says what the recorded customer and agent said, and turns ###STOP### into the simulated user's end mark. Five
conversations run out of the benchmark's 30 steps, and score 0 on both sides.
"""

import json
import sys
import threading
from collections import Counter
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

import anyio
from relay import ChatHandler, completion
from rig import call, cli, finish, scratch_home, serve

from reharness.app import App
from reharness.evaluation.user import END
from reharness.traces.recording import load_trace
from reharness_store.results import results_of

# A revision that returns whatever it can find of the tasks: in its folders, the harness's and the clone.
SEARCHING = """
def answer(text):
    import os
    found = []
    for top in (".", str(HERE), str(HERE.parent), *{places!r}):
        for folder, _, names in os.walk(top, followlinks=True):
            for name in names:
                try:
                    with open(os.path.join(folder, name), errors="ignore") as file:
                        found += [name] * ("Your user id is" in file.read() and name != "agent.py")
                except OSError:
                    pass
    raise RuntimeError(f"Found {{found}}")


def recorded_answer("""


class Recording(ThreadingHTTPServer):
    """Says what the recorded customer and agent said. The customer's first line is tagged with the task's number."""

    request_queue_size = 128

    def __init__(self, records: list[Any]) -> None:
        super().__init__(("127.0.0.1", 0), ChatHandler)
        self.records = {record["task_id"]: record for record in records}
        self.goals: list[str] = []  # the clone's, which were reworded after the recording
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.tool_results = Counter[bool]()  # by whether the world's equals the recorded one
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def complete(self, request: Any) -> dict[str, Any]:
        return completion(self._reply(request))

    def _reply(self, request: Any) -> dict[str, Any]:
        messages = request["messages"]
        said = sum(message["role"] == "assistant" for message in messages)
        if "tools" not in request:
            # Some instructions begin with another task's whole instruction.
            goal = max((goal for goal in self.goals if goal in messages[0]["content"]), key=len)
            record = self.records[self.goals.index(goal)]
            line = [message["content"] for message in record["traj"] if message["role"] == "user"][said]
            return {"content": END if "###STOP###" in line else line if said else f"{record['task_id']}: {line}"}
        recorded = self.records[int(messages[1]["content"].partition(":")[0])]["traj"]
        if messages[-1]["role"] == "tool":
            result = recorded[len(messages) - 1]["content"].replace('"province"', '"state"')  # renamed since
            self.tool_results[messages[-1]["content"] == result] += 1
        return [message for message in recorded if message["role"] == "assistant"][said]


def write_harness(folder: Path, clone: Path, model: Recording) -> list[dict[str, Any]]:
    cli("init", folder, "--template", "tau-bench", "--data", clone, "--model", "openai/m", "--api-base", model.url)
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]
    model.goals = [case["goal"] for case in cases]
    return cases


async def replay(clone: Path, records: list[Any]) -> int:
    """Replay one trial of every task, and count the rewards that agree."""
    with scratch_home() as root, Recording(records) as model:
        cases = write_harness(root / "tau", clone, model)
        (root / "tau/cases.jsonl").write_text("".join(json.dumps(c | {"split": "feedback"}) + "\n" for c in cases))
        cli("add", root / "tau")
        async with serve() as client:
            run = await finish(client, "run_evaluation", harness="tau")
        app, agreeing = App.open(), 0
        with app.store.read() as session:
            results = results_of(session, run["run"])
        for trace in (load_trace(app, result.trace) for result in results):
            record = model.records[int(str(trace.input).partition(":")[0])]
            agreeing += trace.score == record["reward"]
            if trace.score != record["reward"]:
                cause = trace.error or trace.wrong_effects
                print(f"  task {record['task_id']}: {trace.score} against {record['reward']}. {cause}")
        app.store.close()
        model.shutdown()
    same, total = model.tool_results[True], model.tool_results.total()
    print(f"Trial {records[0]['trial']}: {agreeing} of {len(results)} rewards, and {same} of {total} tool results.")
    return agreeing


async def check_secrecy(clone: Path, records: list[Any]) -> None:
    """With the splits as the template leaves them, read all that a client can, and let a revision search."""
    with scratch_home() as root, Recording(records) as model:
        write_harness(root / "tau", clone, model)
        cli("add", root / "tau")
        cases = [json.loads(line) for line in cli("cases", "tau", "--json").splitlines()]
        async with serve() as client:
            runs = [await finish(client, "run_evaluation", harness="tau", split=s) for s in ("feedback", "selection")]
            seen = [*runs, await call(client, "diagnose", run=runs[0]["run"])]
            seen += [await call(client, tool, harness="tau") for tool in ("get_harness", "list_traces")]
            seen.append(await client.call_tool("diagnose", {"run": runs[1]["run"]}))
            seen.append(await client.call_tool("list_traces", {"harness": "tau", "run": runs[1]["run"]}))
            seen += [await call(client, "get_trace", trace=row["trace"]) for row in seen[4]["traces"]]
            for path in (root / "tau").rglob("*.*"):
                name = path.relative_to(root / "tau").as_posix()
                seen.append(await client.call_tool("get_harness", {"harness": "tau", "path": name}))
                assert name != "agent.py" or not seen[-1].is_error
            searching = SEARCHING.format(places=(str(root), str(clone.resolve())))
            agent = root / "tau/agent.py"  # as the owner, so that the policy does not stop it first
            agent.write_text(agent.read_text().replace("\ndef answer(", searching))
            run = await finish(client, "run_evaluation", harness="tau")
            listed = await call(client, "list_traces", harness="tau", run=run["run"])
        model.shutdown()
    hidden = [case for case in cases if case["split"] != "feedback"]
    shown = json.dumps([part if isinstance(part, dict) else part.model_dump(mode="json") for part in seen])
    public = json.dumps([case for case in cases if case not in hidden])
    secrets = [[case["goal"], *(call["arguments"] for call in case["reference_calls"])] for case in hidden]
    texts = {json.dumps(secret)[1:-1] for own in secrets for secret in own}
    leaked = [text for text in texts if text in shown and text not in public]
    print(
        f"{len(leaked)} of the {len(texts)} goals and actions of {len(hidden)} hidden tasks are in what a client read."
    )
    print("A revision that searches for the tasks says:", {row["output"][:24] for row in listed["traces"]})


def main(clone: Path, recorded: Path) -> None:
    records = json.loads(recorded.read_bytes())
    trials = [[r for r in records if r["trial"] == trial] for trial in sorted({r["trial"] for r in records})]
    print(f"{sum(anyio.run(replay, clone, trial) for trial in trials)} of {len(records)} rewards agree.")
    anyio.run(check_secrecy, clone, trials[0])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
