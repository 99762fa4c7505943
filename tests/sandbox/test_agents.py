"""Agents run as they are written: their layout, their interpreter, their imports and their conversations."""

import asyncio
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from reharness.errors import ReharnessError
from reharness.sandbox.python import run_python
from tests.support.sandbox import StubHost, agent, linux_only, output_of, run_once

ENTRY_POINTS = {
    "async": ("agent:answer", {"agent.py": "async def answer(text, ctx): return ctx.llm(text)"}),
    "optional ctx": ("agent:answer", {"agent.py": "def answer(text, ctx=None): return ctx.llm(text)"}),
    "another default": ("agent:answer", {"agent.py": "def answer(text, reply='ok'): return reply"}),
    "stream": ("agent:answer", {"agent.py": "def answer(text): yield from 'ok'"}),
    "async stream": ("agent:answer", {"agent.py": "async def answer(text):\n    for c in 'ok': yield c"}),
    "method": ("agent:Bot.answer", {"agent.py": "class Bot:\n    def answer(self, text): return 'ok'"}),
    "relative file": ("agent:answer", {"agent.py": "def answer(_): return open('p/a.txt').read()", "p/a.txt": "ok"}),
    "name of ours": ("agent:answer", {"agent.py": "from resource import *", "resource.py": "answer = lambda _: 'ok'"}),
    "src": (
        "shop.agent:answer",
        {
            "src/shop/__init__.py": "",
            "src/shop/agent.py": "from .a import *",
            "src/shop/a.py": "answer = lambda _: 'ok'",
        },
    ),
    "main": ("agent:main", {"agent.py": "async def main(): print(input().replace('hi', 'ok'))"}),
    "script in a package": ("p/cli.py", {"p/__init__.py": "OK = 'ok'", "p/cli.py": "from . import OK\nprint(OK)"}),
    "script": ("bin/main.py", {"bin/main.py": "from words import OK\nprint(OK)", "bin/words.py": "OK = 'ok'"}),
}


@pytest.mark.parametrize(("entrypoint", "files"), ENTRY_POINTS.values(), ids=ENTRY_POINTS)
async def test_entry_points(entrypoint, files):
    assert await output_of(files, "hi", entrypoint=entrypoint) == "ok"


async def test_threads_call_the_model_at_the_same_time():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        def answer(_, ctx): return list(ThreadPoolExecutor(4).map(ctx.llm, "abcd"))
    """
    gather = asyncio.Barrier(4)

    class Waiting(StubHost):
        async def llm(self, messages, options):
            await gather.wait()
            return messages[0]["content"]

    assert await output_of(code, host=Waiting()) == list("abcd")


async def test_results_become_json():
    code = """
        import dataclasses, datetime, enum
        @dataclasses.dataclass
        class Reply:
            day: datetime.date
        def answer(_):
            loop = []
            loop.append(loop)
            day = datetime.date(2020, 1, 2)
            return [Reply(day), enum.Enum("E", {"A": "a"}).A, {2, 1}, float("nan"), object(), loop]
    """
    assert await output_of(code) == [{"day": "2020-01-02"}, "a", [1, 2], "nan", "<object>", ["<list>"]]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("def answer(_):\n    return {}['fee']", "KeyError: 'fee'\n  at agent.py:2 in answer"),
        ("import missing", "ModuleNotFoundError: No module named 'missing'\n  at agent.py:1 in <module>"),
        ("def answer(:", "SyntaxError"),
        (
            "def answer(_):\n    try: {}['fee']\n    except KeyError as e:\n        raise ExceptionGroup('', [e])",
            "KeyError: 'fee'\n  at agent.py:2 in answer\n  at agent.py:4 in answer",
        ),
        ("answer = 3", "TypeError: The entry point is a int"),
        ("import os; os._exit(1)", "At import: The agent's process ended without an answer"),
        ("def answer(_): return input()", "EOFError: The agent asked for input, but the case has no turn left"),
    ],
)
async def test_a_fault_is_the_cases_error(code, error):
    assert (await run_once(code)).error.removeprefix("At import: ").startswith(error.removeprefix("At import: "))


IMPORTS = {
    "a thread": """
        import queue, threading
        asked, answered = queue.Queue(), queue.Queue()
        threading.Thread(target=lambda: answered.put(asked.get()), daemon=True).start()
        def answer(text):
            asked.put(text)
            return answered.get(timeout=5)
    """,
    "an open file": """
        import tempfile
        log = tempfile.TemporaryFile("w+")
        def answer(text):
            log.write(text)
            log.seek(0)
            return log.read()
    """,
    "a database": """
        import sqlite3
        db = sqlite3.connect("notes.db")
        db.execute("create table notes (text)")
        def answer(text):
            db.execute("insert into notes values (?)", [text])
            db.commit()
            return db.execute("select group_concat(text) from notes").fetchone()[0]
    """,
    "a path in its home": """
        import pathlib
        class Settings:
            def __init__(self): self.cache = pathlib.Path.home() / "cache"
        settings = Settings()
        def answer(text):
            settings.cache.write_text(text)
            return settings.cache.read_text()
    """,
    "a bundled file": """
        open("notes.txt", "a").close()
        def answer(text):
            print(text, end="", file=open("notes.txt", "a"), flush=True)
            return open("notes.txt").read()
    """,
    "a model call": """
        import os, urllib.request
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/embeddings", b"{}")
        def answer(text): return text
    """,
}


@pytest.mark.parametrize("code", IMPORTS.values(), ids=IMPORTS)
async def test_an_import_that_a_fork_would_spoil_is_repeated_for_each_case(code):
    async with agent({"agent.py": code, "notes.txt": ""}) as run:
        for text in "ab":
            host = StubHost()
            outcome = await run(text, host)
            assert (outcome.error, outcome.output) == (None, text)
            assert len(host.requests) == ("urlopen" in code)


@linux_only
async def test_a_plain_import_happens_once():
    async with agent("import os\nPID = os.getpid()\ndef answer(_): return [PID, os.getpid()]") as run:
        (warm, first), (same, second) = [(await run()).output for _ in range(2)]
    assert warm == same and len({warm, first, second}) == 3


async def test_chance_is_the_same_for_every_revision_and_new_for_each_case_and_repeat():
    code = "import random, numpy.random\ndef answer(_): return [random.random(), numpy.random.rand(), *set('abcdef')]"
    async with agent(code) as run, agent(code + "\nimport os; os.chdir('/')") as importing_each_time:
        first, again, *others = [
            (await case).output for case in (run("a"), importing_each_time("a"), run("b"), run("a", repeat=1))
        ]
    assert first == again
    assert all(first[0] != other[0] and first[1] != other[1] for other in others)


async def test_the_agents_own_seed_and_generator_behave_as_in_a_new_process():
    assert await output_of("import random\nrandom.seed(1)\ndef answer(_): return random.randrange(99)") == 17
    async with agent("import random\nown = random.Random()\ndef answer(_): return own.random()") as run:
        assert (await run()).output != (await run()).output


async def test_the_agents_clock_starts_with_the_run_and_goes_on():
    code = """
        import datetime as dt, time, types
        LOADED = dt.datetime.now(dt.timezone.utc)
        def answer(_):
            first, second, day = dt.datetime.utcnow(), dt.datetime.now(tz=dt.timezone.utc), dt.date.today()
            time.monotonic = lambda real=time.monotonic: real() + 60
            waited = dt.datetime.now(dt.timezone.utc) - second
            no_clock = types.SimpleNamespace(now=int).now()
            return [LOADED, first.year, day.year, second > LOADED, waited.seconds // 60, no_clock]
    """
    async with agent(code) as run:
        assert (await run(now=1_700_000_000)).output == ["2023-11-14 22:13:20+00:00", 2023, 2023, True, 1, 0]


async def test_turns_answer_input_and_then_continue_the_conversation():
    code = """
        said = []
        def answer(text):
            said.append(text)
            if text == "refund":
                said.extend([input("Sure? "), input("Really? ")])
            return said
    """
    host = StubHost()
    output = await output_of(code, "refund", turns=[True, False, "thanks"], host=host)
    assert output == ["refund", "yes", "no", "thanks"]
    assert [(step.kind, step.input, step.output) for step in host.steps[:1]] == [("user", "Sure?", True)]


@pytest.mark.parametrize(
    "script",
    [
        "print('Welcome')\nwhile True: print(input('> ').upper())",
        "try:\n    while True: print(input('> ').upper())\nexcept EOFError: print('Bye')",
        "import sys\nfor line in sys.stdin: print(line.upper())",
        "import sys\nif __name__ == '__main__':\n    print(sys.stdin.read().split()[-1].upper())\n    sys.exit(0)",
    ],
)
async def test_a_scripts_output_is_its_last_reply(script):
    assert await output_of({"main.py": script}, "one", turns=["two"], entrypoint="main.py") == "TWO"


READS = """
    import io
    def answer(paths):
        def readable(path):
            try: return bool(io.FileIO(path).read())
            except OSError: return False
        return [path for path in paths if readable(path)]
"""


@pytest.mark.parametrize("place", [".venv", "."])
async def test_the_agents_own_environment_inside_its_folder_reveals_nothing_else(tmp_path, place):
    folder, library = tmp_path / "harness", tmp_path / "library"
    venv.create(folder / place, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / place}))
    secrets = [
        folder / ".env",
        folder / "code/shop.py",
        folder / "docs/cases.jsonl",
        library / ".env",
        site / "home/db",
    ]
    files = dict.fromkeys(secrets, "WHERE = 'live'") | {site / "installed.py": "", library / "sibling.py": ""}
    files |= {site / "editable.pth": f"{folder / 'code'}\n{library}\n", folder / "docs/faq.txt": "faq"}
    files[folder / "code/sitecustomize.py"] = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    checks = """
    import importlib.util, installed, shop, sibling
    assert shop.WHERE == "revision" and not importlib.util.find_spec("reharness")
    """
    output = await output_of(
        {"agent.py": READS + checks, "code/shop.py": "WHERE = 'revision'", "docs/own.txt": "own"},
        [*map(str, secrets), "docs/cases.jsonl", "docs/faq.txt", "docs/own.txt"],
        python=folder / place / "bin/python",
        folder=folder,
        data={"docs": folder / "docs"},
        hidden=(folder / "docs/cases.jsonl", site / "home", tmp_path / "not there"),
    )
    assert output == ["docs/faq.txt", "docs/own.txt"]
    assert not (tmp_path / "ran").exists()


async def test_bad_settings_name_their_cause(tmp_path):
    with pytest.raises(ReharnessError, match=r"does not run as Python.*\[sandbox\]"):
        await run_once(READS, python=tmp_path / "python")
    with pytest.raises(ReharnessError, match=r"`docs` under .* does not exist"):
        await run_once(READS, data={"docs": tmp_path / "docs"})
    with pytest.raises(ReharnessError, match="must stay hidden"):
        await run_once(READS, data={".": tmp_path}, folder=tmp_path)


def test_the_code_inside_needs_only_python_3_9():
    """The lint target holds its syntax; this holds its imports."""
    from reharness.sandbox.view import INSIDE

    check = "import inside.confine.reaper, sys; print(*{name.partition('.')[0] for name in sys.modules})"
    names = subprocess.check_output(
        [sys.executable, "-IS", "-c", f"import sys; sys.path.append({str(INSIDE.parent)!r}); {check}"], text=True
    )
    assert set(names.split()) - sys.stdlib_module_names == {"inside", "__main__"}


async def test_run_python_works_inside_an_event_loop():
    assert run_python("print(6 * 7)") == "42"


async def test_a_library_that_reseeds_itself_after_a_fork_does_so_for_each_case():
    code = "import uuid_utils\nuuid_utils.uuid4()\ndef answer(_): return str(uuid_utils.uuid4())"
    async with agent(code) as run:
        ids = [(await run()).output for _ in range(3)]
    assert all(ids) and len(set(ids)) == 3
