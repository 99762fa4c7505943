"""A revision holds what the agent may read, and nothing else in the folder."""

import pytest

from reharness.core.manifest import Executor, Manifest
from reharness.harnesses.revisions.reach import reach_of

DATA = ["data/rows.csv", "data/old.jsonl", "docs/a.md", "docs/deep/b.md", "prompt.txt", "notes.txt", "shop.db"]
OTHERS = ["README.md", "agent.log", "logs/today.jsonl", "events.jsonl", "script.py", "tests/test_agent.py"]
UNNAMED = [*DATA, "events.jsonl", "script.py"]


def reach(code, files=None, scorers=(), inputs=(), **settings):
    tree = dict.fromkeys(DATA + OTHERS, "") | {"agent.py": code} | (files or {})
    manifest = Manifest(name="a", task="", entrypoint="agent:answer", executor=Executor(model="m"), **settings)
    found = reach_of({path: text.encode() for path, text in tree.items()}, manifest, scorers, inputs)
    return sorted(found.named - {"agent.py"}), sorted(found.kept - found.named)


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ('"""See notes.txt"""\nrows = reply["data"] or reply.get("docs")', []),
        ('open("prompt.txt")', ["prompt.txt"]),
        ('sqlite3.connect(HERE / "shop.db")', ["shop.db"]),
        ('DATA = Path(__file__).parent / "data"\ndef f(): return (DATA / "rows.csv").read_text()', ["data/rows.csv"]),
        ('open(os.path.join(HERE, "data", "rows.csv"))', ["data/rows.csv"]),
        ('open("/srv/app/data/rows.csv")', ["data/rows.csv"]),
        ('D = Path("data")\ndef load(name): return open(D / f"{name}.jsonl").read()', ["data/old.jsonl"]),
        ('D = HERE / "docs"\nfor p in D.glob("*.md"): p.read_text()', ["docs/a.md", "docs/deep/b.md"]),
        ('def load(name): return open(name).read()\nload(name="prompt.txt")', ["prompt.txt"]),
        ('open(os.getenv("PROMPT", "prompt.txt"))', ["prompt.txt"]),
        ('for name in ["prompt.txt", "notes.txt"]: use(name)', ["notes.txt", "prompt.txt"]),
        ('[p.read_text() for p in sorted(Path("docs").rglob("*.md"))]', ["docs/a.md", "docs/deep/b.md"]),
        ('for p in Path("data").glob("*.csv"): open(p)', ["data/rows.csv"]),
        ('for n in os.listdir("data"): open(os.path.join("data", n))', ["data/old.jsonl", "data/rows.csv"]),
        ('DirectoryLoader("docs")', ["docs/a.md", "docs/deep/b.md"]),
        ('for p in HERE.glob("*.txt"): open(p)', ["notes.txt", "prompt.txt"]),
        ("import script", ["script.py"]),
        ('subprocess.run([sys.executable, "script.py"])', ["script.py"]),
        ('open("agent.log").read()', ["agent.log"]),
        ('logging.basicConfig(filename="agent.log")', []),
        ('open("events.jsonl", "a").write(line)', []),
        ('LOG = HERE / "events.jsonl"\ndef f():\n    LOG.parent.mkdir()\n    with LOG.open(mode="a"): pass', []),
        ('class A:\n  def f(self): self.log = "events.jsonl"\n  def g(self): open(self.log, "w")', []),
        ('D = Path("logs")\nD.mkdir()\n(D / f"{day}.jsonl").write_text(line)', []),
        ('P = "events.jsonl"\nopen(P, "a")\nopen(P).read()', ["events.jsonl"]),
    ],
)
def test_the_files_that_code_names(code, named):
    assert reach(code) == (named, [])


@pytest.mark.parametrize(
    ("code", "possible"),
    [
        ("def read_file(path): return open(path).read()", UNNAMED),
        ('def read_file(path): return open(path).read()\nopen("events.jsonl", "a")', [*DATA, "script.py"]),
        ("def answer(: syntax of a later Python", UNNAMED),
        ('open(f"{name}.txt")', ["notes.txt", "prompt.txt"]),
        ('add_parser("docs")', ["docs/a.md", "docs/deep/b.md"]),
        ("importlib.import_module(name)", ["script.py"]),
    ],
)
def test_a_computed_name_keeps_all_that_it_could_be(code, possible):
    assert reach(code) == ([], sorted(possible))


def test_settings_name_files_and_libraries_find_some_unnamed():
    files = {"app.yaml": "prompt: prompt.txt\nlog_file: events.jsonl", "crew/__init__.py": "", "crew/cards/a.json": ""}
    assert reach('import crew\nopen("app.yaml")', files | {"other.toml": "", "pyproject.toml": ""}) == (
        ["app.yaml", "crew/__init__.py", "prompt.txt"],
        ["crew/cards/a.json", "other.toml"],
    )


def test_the_manifest_the_scorer_and_the_cases_name_files():
    settings = {"corpus": "docs", "sandbox": {"env": {"DB": "shop.db"}}, "protect": {"paths": ["notes.*"]}}
    kept = ["data/rows.csv", "docs/a.md", "docs/deep/b.md", "notes.txt", "script.py", "shop.db"]
    assert reach("", scorers=[b"import script"], inputs=["data/rows.csv"], **settings) == ([], kept)
