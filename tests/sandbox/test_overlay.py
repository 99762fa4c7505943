"""Agents write where they are used to, and only their own case sees it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.sandbox import agent

AGENT = """
    import glob, json, logging.handlers, os, shutil, sqlite3, tempfile
    from pathlib import Path
    HERE = Path(__file__).resolve().parent
    def rows(path):
        with sqlite3.connect(path) as db:
            db.execute("insert into t values (2)")
        return len(sqlite3.connect(path).execute("select * from t").fetchall())
    def answer(code):
        *statements, value = code.split("; ")
        exec("\\n".join(statements), globals())
        return eval(value)
"""
FILES = {"agent.py": AGENT, "state.json": "1", "docs/a.md": "a", "docs/deep/b.md": "b"}
PAGES = ["docs/a.md", "docs/deep/b.md"]


async def test_a_write_beside_the_code_or_in_tmp_stays_in_its_case(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("pragma journal_mode = wal; create table t (n); insert into t values (1)")
    before, note = (tmp_path / "shop.db").read_bytes(), f"/tmp/note-{tmp_path.parent.name}"
    expected = {
        "logging.basicConfig(filename=HERE / 'log', format='%(msg)s'); logging.error('x'); open('log').read()": "x\n",
        "(HERE / 'logs').mkdir(); logging.handlers.RotatingFileHandler(HERE / 'logs/a').doRollover(); "
        "os.listdir(HERE / 'logs')": ["a"],
        "print(2, file=open('state.json', 'a')); json.load(open(HERE / 'state.json'))": 12,
        "(HERE / 'new').write_text('3'); os.replace(HERE / 'new', HERE / 'state.json'); open('state.json').read()": "3",
        "os.chdir(HERE); Path('docs/deep/b.md').write_text('c'); (HERE / 'docs/deep/b.md').read_text()": "c",
        "shutil.rmtree(HERE / 'docs'); [os.path.exists(place / 'docs') for place in (HERE, Path())]": [False, False],
        "shutil.copytree('docs', HERE / 'copy'); (HERE / 'copy/deep/b.md').read_text()": "b",
        "sorted(map(str, Path().rglob('*.md')))": PAGES,
        "sorted(f'{top}/{name}' for top, _, names in os.walk('docs') for name in names)": PAGES,
        "Path('docs/c.txt').touch(); sorted(str(page.relative_to(HERE)) for page in HERE.rglob('*.md'))": PAGES,
        "[rows('db/shop.db'), rows(HERE / 'db/shop.db')]": [2, 3],
        f"os.mkdir('{note}'); Path('{note}/a').touch(); glob.glob('{note}/*')": [f"{note}/a"],
        "file = tempfile.NamedTemporaryFile(dir='/tmp'); os.path.exists(file.name)": True,
    }
    async with agent(FILES, data={"db": tmp_path}) as run:
        for code in [*expected] * 2:
            outcome = await run(code)
            assert (outcome.error, outcome.output) == (None, expected[code]), code
        for code in ("open(__file__, 'a')", "open('agent.py', 'a')"):
            assert (await run(code)).error.startswith("PermissionError")
    assert (tmp_path / "shop.db").read_bytes() == before and not Path(note).exists()


async def test_a_library_that_looks_for_a_dotenv_file_finds_none_and_tiktoken_needs_no_download(tmp_path):
    (tmp_path / ".env").write_text("SECRET=1")
    async with agent(FILES, folder=tmp_path) as run:
        assert (await run(f"import dotenv; dotenv.load_dotenv('{tmp_path}/.env')")).output is False
        assert (await run("import tiktoken; len(tiktoken.get_encoding('p50k_base').encode('a b'))")).output == 2


async def test_a_folder_serves_again_only_if_its_case_left_it_as_it_was():
    look = "[os.getcwd(), sorted(os.listdir()), open('state.json').read()]"
    changes = (
        "Path('left').touch()",
        "os.remove('state.json')",
        "Path('state.json').write_text('2')",
        "os.rename('state.json', 'x'), os.system('echo 2 > state.json && rm x && touch -r agent.py .')",
    )
    async with agent(FILES) as run:
        seen = [(await run(look)).output for _ in range(60)]
        assert len({folder for folder, *_ in seen}) < 30
        spoilt = set()
        for change in changes * 3:
            spoilt.add((await run(f"{change}; os.getcwd()")).output)
            folder, *content = (await run(look)).output
            assert folder not in spoilt and content == [["agent.py", "docs", "state.json"], "1"]
        assert len(spoilt) == 3 * len(changes)
