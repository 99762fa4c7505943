import asyncio, json
from dataclasses import dataclass, field
from pathlib import Path
import litellm
from .tools import Toolbox
from .memory import Notes

PROMPT = (Path(__file__).parent / "prompts" / "system.md").read_text()

@dataclass
class Settings:
    top_k: int = 3
    max_steps: int = 8
    temperature: float = 0.3
    two_person_above: float = 1000.0
    dry_run: bool = False

@dataclass
class Session:
    who: str
    groups: list
    history: list = field(default_factory=list)
    pending: dict | None = None

class Assistant:
    def __init__(self, settings=None):
        self.settings = settings or Settings()
        self.box = Toolbox(self.settings)
        self.notes = Notes()

    async def think(self, s):
        r = await litellm.acompletion(model="gpt-4o", messages=[{"role": "system", "content": PROMPT}, *s.history], tools=self.box.schemas(), temperature=self.settings.temperature)
        return r.choices[0].message

    async def turn(self, s, text):
        if s.pending:
            call, s.pending = s.pending, None
            if text.strip().lower() in {"yes", "do it"}:
                return await self.box.call(s, call["name"], call["args"])
            return "Dropped."
        context = self.notes.find(text, s.groups, self.settings.top_k)
        s.history.append({"role": "user", "content": f"{context}\n{text}"})
        for _ in range(self.settings.max_steps):
            m = await self.think(s)
            if not m.tool_calls:
                return m.content
            for c in m.tool_calls:
                args = json.loads(c.function.arguments)
                if self.box.specs[c.function.name].writes:
                    s.pending = {"name": c.function.name, "args": args}
                    return f"Shall I run {c.function.name} {args}?"
                out = await self.box.call(s, c.function.name, args)
                s.history.append({"role": "tool", "content": str(out)})
        return "Too long."

async def main(case):
    a, s = Assistant(), Session(case["who"], case["groups"])
    for t in case["turns"]:
        last = await a.turn(s, t)
    return last
