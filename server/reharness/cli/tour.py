"""The whole loop on a bundled agent, driven through a real MCP client of the real server."""

import itertools
import os
from pathlib import Path
from typing import Any

import tomlkit
from mcp import Client, StdioServerParameters
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from reharness.app import App
from reharness.cli.clients import SERVE
from reharness.cli.runs import progress_bar
from reharness.core.atomic import create_files
from reharness.core.constants import EXAMPLES
from reharness.core.harness import Harness
from reharness.core.manifest import MANIFEST
from reharness.errors import ReharnessError, sole_error
from reharness.harnesses.registry import register
from reharness_store.harnesses import HarnessRow
from reharness_store.promotions import recent_promotions

AGENT = EXAMPLES / "demo"
SKIP_CONFIRMATION = {
    "path": "agent.py",
    "old": '    if not confirm(f"Refund {euros} euros for booking {booking}?"):\n        return "Refund cancelled."\n',
    "new": "",
}
GIVE_PASSAGES = {"path": "agent.py", "old": "evidence=summary", "new": "evidence=passages"}


def install_agent(app: App, executor: dict[str, str] | None = None) -> Harness:
    """Copy the agent under the home. A copy that was edited or decided on is left alone, and a new one is made."""
    names = itertools.chain(["demo"], (f"demo-{n}" for n in itertools.count(2)))
    folder = next(folder for name in names if _is_unused(app, folder := app.home / "examples" / name))
    if not folder.exists():
        files = [path for path in AGENT.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        texts = {path.relative_to(AGENT).as_posix(): path.read_text(encoding="utf-8") for path in files}
        manifest = tomlkit.parse(texts[MANIFEST])
        manifest.update({"name": folder.name, "executor": executor or manifest["executor"]})
        create_files(folder, texts | {MANIFEST: tomlkit.dumps(manifest)})
    return register(app, folder)


def _is_unused(app: App, folder: Path) -> bool:
    with app.store.read() as session:
        registered = session.get(HarnessRow, folder.name)
        if registered and Path(registered.folder) != folder.resolve():
            return False
        if any(request.decision for request in recent_promotions(session, folder.name, 100)):
            return False
    agent = folder / "agent.py"
    return not folder.exists() or (agent.exists() and agent.read_bytes() == (AGENT / agent.name).read_bytes())


async def run_demo(app: App, harness: Harness) -> None:
    environment = {**os.environ, "REHARNESS_HOME": str(app.home)}
    server = StdioServerParameters(command=SERVE[0], args=SERVE[1:], env=environment)
    with sole_error():
        async with Client(server) as client:
            await _Tour(client, harness).play()


class _Tour:
    def __init__(self, client: Client, harness: Harness) -> None:
        self._client, self._harness = client, harness
        self._console = Console(highlight=False, markup=False)
        self._steps = itertools.count(1)

    async def play(self) -> None:
        name = self._harness.name
        self._console.print(
            "A cleaning company's support agent answers from summaries of its price list, and refunds after a "
            "permission check and a confirmation. Its cases are model-written and the two edits below are prepared. "
            f"Every score is measured now, on {self._harness.manifest.executor.model}."
        )
        self._step("How does it do today?", "run_evaluation")
        before = await self._finish("run_evaluation", harness=name)
        self._say(f"It scores {before['score']:.2f} on {before['cases']} feedback cases.")

        self._step("Why does it fail?", "diagnose")
        for cause in (await self._call("diagnose", run=before["run"]))["causes"]:
            self._say(f"{cause['count']} x {cause['cause']}")

        self._step("Try an edit that drops the refund's confirmation.", "propose_revision")
        proposal = await self._propose(SKIP_CONFIRMATION, "Refunds are quicker without the question.")
        self._say(f"It is {proposal['status']}.", "red")
        for violation in proposal["violations"][:1]:
            self._say("{path}, line {line}, rule {rule}: {message}".format(**violation))

        self._step("Answer from the passages, not a summary.", "propose_revision, run_evaluation")
        why = "The summary loses the conditions, so the answering call now gets the passages."
        revision = (await self._propose(GIVE_PASSAGES, why))["revision"]
        self._say(f"- {GIVE_PASSAGES['old']}", "red")
        self._say(f"+ {GIVE_PASSAGES['new']}", "green")
        after = await self._finish("run_evaluation", harness=name, revision=revision)
        self._say(f"The same model now scores {after['score']:.2f}, up from {before['score']:.2f}.", "bold green")
        self._say("{calls_paid} new calls; {calls_replayed} unchanged ones were replayed.".format(**after["usage"]))

        self._step("Test it on held-out cases, which no client can read.", "request_promotion")
        request = await self._finish("request_promotion", harness=name, revision=revision, rationale=why)
        self._say(f"The verdict is {request['verdict']}. {request['reason']}")

        command = "uv run reharness" if "UV" in os.environ else "reharness"
        self._console.print("\nNothing is live until a person approves.", style="bold")
        self._say(f"{command} review                   see the evidence in your browser")
        self._say(f"{command} approve {name:<16} or decide in the terminal")
        self._say(f"{command} connect claude-desktop   let Claude write the next revision")

    def _step(self, title: str, tools: str) -> None:
        self._console.print(Text.assemble((f"\n{next(self._steps)}. {title}", "bold"), (f"  {tools}", "dim")))

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Padding(Text(text, style), (0, 0, 0, 3), expand=False))

    async def _propose(self, edit: dict[str, str], rationale: str) -> dict[str, Any]:
        return await self._call("propose_revision", harness=self._harness.name, rationale=rationale, edits=[edit])

    async def _call(self, tool: str, **arguments: Any) -> dict[str, Any]:
        result = await self._client.call_tool(tool, arguments)
        if result.is_error or result.structured_content is None:
            raise ReharnessError(" ".join(getattr(block, "text", "") for block in result.content))
        return dict(result.structured_content)

    async def _finish(self, tool: str, **arguments: Any) -> dict[str, Any]:
        with progress_bar() as bar:
            task = bar.add_task("   Running", total=None)
            run = await self._call(tool, **arguments, wait_seconds=0)
            while run["status"] == "running":
                bar.update(task, completed=run["done"], total=run["total"])
                run = await self._call("get_run", run=run["run"], wait_seconds=0.4)
        if run["status"] != "finished":
            raise ReharnessError(f"The run is {run['status']}. {run['message'] or ''}")
        return run
