import json
from dataclasses import dataclass
from pathlib import Path

from anthropic import AsyncAnthropic

from . import tools  # noqa: F401
from .registry import REGISTRY

SETTINGS = json.loads((Path(__file__).parent / "settings.json").read_text())


@dataclass
class Caller:
    name: str
    level: int


class Refused(Exception):
    pass


class Helpdesk:
    def __init__(self, caller):
        self.caller = caller
        self.client = AsyncAnthropic()
        self.history = []

    def vet(self, tool):
        if self.caller.level < tool.level:
            raise Refused(tool.name)

    def okay(self, tool, arguments):
        if SETTINGS["unattended"]:
            return True
        return input(f"{tool.name} {arguments} ok? ").strip().lower() in ("y", "yes")

    async def use(self, block):
        tool = REGISTRY[block.name]
        self.vet(tool)
        if tool.risky and not self.okay(tool, block.input):
            return "The operator said no."
        return await tool.run(self.caller, **block.input)

    async def think(self):
        specs = [{"name": tool.name, "description": tool.about} for tool in REGISTRY.values()]
        return await self.client.messages.create(
            model=SETTINGS["model"], system=SETTINGS["style"], messages=self.history, tools=specs, max_tokens=500
        )

    async def chat(self, text):
        self.history.append({"role": "user", "content": text})
        turns = 0
        while turns < SETTINGS["max_turns"]:
            turns += 1
            response = await self.think()
            uses = [block for block in response.content if block.type == "tool_use"]
            if not uses:
                return response.content[0].text
            for block in uses:
                try:
                    outcome = await self.use(block)
                except Refused:
                    outcome = "Not for you."
                self.history.append({"role": "user", "content": outcome})
        return "Sorry."


async def handle(ticket):
    caller = Caller(ticket["from"], ticket["level"])
    return await Helpdesk(caller).chat(ticket["body"])
