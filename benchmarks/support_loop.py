"""Take the bundled support agent from diagnosis to a verdict, as an MCP client, on a real tool-calling model.

python benchmarks/support_loop.py openai/granite http://127.0.0.1:11434/v1 [THE_USER_MODELS_ADDRESS]

Ollama's template must hold `{{ json .Function }}` and an `{{ if .ToolCalls }}` block, or calls come back as text.
A refused request runs no held-out case, so every second one is measured apart.
"""

import json
import sys
from pathlib import Path

import anyio
import tomlkit
from rig import call, cli, finish, scratch_home, serve

MAX_CALLS = 1500
# Model-written, from the diagnosis of the feedback cases: the back end refuses an id as customers write it.
EDITS = [
    ("agent.py", "import json\n", "import json\nimport re\n"),
    (
        "agent.py",
        '    messages.append({"role": "user", "content": text})\n',
        '    text = re.sub(r"(?i)(?:#|\\bbk[- ]?|\\b)(\\d{4})\\b", r"BK-\\1", text)\n'
        '    messages.append({"role": "user", "content": text})\n',
    ),
    ("tools.json", "Look up an order.", "Look up an order's status, delivery day and carrier."),
]


def write_shop(folder: Path, model: str, url: str, users_url: str | None = None) -> None:
    cli("init", folder, "--template", "support", "--model", model, "--api-base", url)
    manifest = tomlkit.parse((folder / "harness.toml").read_text())
    for role, address in (("executor", url), ("user", users_url or url)):
        manifest[role].update(api_base=address, concurrency=1, seconds_per_call=600)
    manifest["limits"] = {"cases_at_once": 1, "calls_per_day": MAX_CALLS}  # one at a time suits a prompt cache
    (folder / "harness.toml").write_text(tomlkit.dumps(manifest))


async def heldout_scores(*models: str) -> None:
    """Score both sides on every second held-out case, in a store of their own. A refused request runs none."""
    with scratch_home() as root:
        write_shop(folder := root / "shop", *models)
        cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]
        cases = [case | {"split": "feedback"} for case in cases if case["split"] == "heldout"][::2]
        (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
        for side, edits in (("Live", []), ("Revision", EDITS)):
            for path, old, new in edits:
                (folder / path).write_text((folder / path).read_text().replace(old, new))
            cli("add", folder)
            async with serve() as client:
                run = await finish(client, "run_evaluation", harness="shop")
            print(f"{side}: {run['score']:.3f} on {len(cases)} held-out cases.", flush=True)


async def main(*models: str) -> None:
    with scratch_home() as root:
        write_shop(root / "shop", *models)
        cli("add", root / "shop")
        async with serve() as client:
            run = await finish(client, "run_evaluation", harness="shop")
            causes = (await call(client, "diagnose", run=run["run"]))["causes"]
            print(f"Live: {run['score']:.3f} on feedback.", {c["cause"]: c["count"] for c in causes}, flush=True)
            named = {"harness": "shop", "rationale": "Write order ids as the back end wants them."}
            edits = [dict(zip(("path", "old", "new"), edit, strict=True)) for edit in EDITS]
            proposal = await call(client, "propose_revision", **named, edits=edits)
            print("The policy:", proposal["status"], proposal["violations"], flush=True)
            assert proposal["revision"]
            run = await finish(client, "run_evaluation", harness="shop", revision=proposal["revision"])
            print(f"Revision: {run['score']:.3f} on feedback, with {run['breaches']} breaches.", flush=True)
            request = await finish(client, "request_promotion", **named, revision=proposal["revision"])
            print(f"Verdict: {request['verdict']}. {request['reason']}")
        print(cli("show", request["run"]))  # only an approver sees held-out figures
    if request["verdict"] == "refused":
        await heldout_scores(*models)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
