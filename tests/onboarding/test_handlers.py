import json

import pytest

from reharness.errors import ReharnessError
from reharness.onboarding.init import init
from reharness.sandbox.contract import Job
from reharness.sandbox.launch import open_sandbox
from tests.support import slow
from tests.support.sandbox import StubHost, program

MAIN = """\
from fastapi import FastAPI
from routes import router

api = FastAPI()
api.include_router(router, prefix="/v1")
"""
ROUTES = """\
from fastapi import APIRouter, Header
from openai import OpenAI
from pydantic import BaseModel

router = APIRouter()

class Ask(BaseModel):
    session: str
    question: str

@router.post("/shops/{shop}/chat")
async def chat(shop: str, ask: Ask, x_user: str = Header("nobody")):
    reply = OpenAI().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": ask.question}])
    return {"reply": f"{shop} {x_user} {ask.session} {ask.question} {reply.choices[0].message.content}"}
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


@slow
async def test_a_fastapi_handler_is_driven_through_its_app(tmp_path):
    write(tmp_path, {"main.py": MAIN, "routes.py": ROUTES})
    manifest = init(tmp_path).manifest
    starter = json.loads((tmp_path / "cases.jsonl").read_text().splitlines()[0])["input"]
    assert list(starter) == ["question", "session", "shop"]
    files = {path.name: path.read_text() for path in tmp_path.glob("*.py")}
    first = {**starter, "session": "s", "shop": "north", "headers": {"x-user": "ana"}}
    async with open_sandbox(program(files, manifest.entrypoint)) as sandbox:
        outcome = await sandbox.run(Job(first, ["And then?"]), StubHost())
    assert (outcome.error, outcome.output) == (None, "north ana s And then? ok")


def test_a_folder_in_another_language_is_named(tmp_path):
    write(tmp_path, {"agent.ts": "export {}", "tools.ts": "export {}", "package.json": "{}", "lint.py": ""})
    with pytest.raises(ReharnessError, match=r"written in TypeScript.*only Python"):
        init(tmp_path)
