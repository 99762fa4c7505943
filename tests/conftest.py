import json
import os
import secrets
import shutil

import pytest
from hypothesis import settings

from reharness.app import DATABASE_VARIABLE, SQLITE_FILE, App, default_home
from reharness_store.database import Store
from tests.support.client import connect
from tests.support.model import ScriptedModel
from tests.support.postgres import new_database, postgres_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def private_environment(tmp_path, monkeypatch):
    """No test may touch the user's own store or spend their keys."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name == "REHARNESS_DATABASE_URL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("REHARNESS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")


@pytest.fixture(autouse=True)
def no_waiting_for_release(monkeypatch):
    """A client's runs on hidden cases end on a coarse clock, which only its own test waits for."""
    monkeypatch.setattr("reharness.evaluation.runs.secrecy.release_time", lambda elapsed, seconds_per_case: 0)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_stores"):
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(autouse=True)
def database(request, private_environment, monkeypatch):
    """SQLite, unless the test is marked `both_stores` or REHARNESS_TEST_STORE says `postgres`."""
    if getattr(request, "param", os.environ.get("REHARNESS_TEST_STORE")) == "postgres":
        url = new_database(request.getfixturevalue("postgres"), f"test_{secrets.token_hex(8)}")
        monkeypatch.setenv("REHARNESS_DATABASE_URL", url)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Migrate an SQLite file once, since copying it takes a twentieth of the time."""
    file = tmp_path_factory.mktemp("store") / SQLITE_FILE
    Store(file, lock=file.with_name("lock")).close()
    return file


@pytest.fixture
def app(empty_store):
    home = default_home()
    if DATABASE_VARIABLE not in os.environ and not home.exists():
        home.mkdir(mode=0o700)
        shutil.copy(empty_store, home)
    app = App.open()
    yield app
    app.store.close()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def write_harness(tmp_path, model):
    """Write a folder whose executor is `model`. `manifest_extra` is TOML that follows the top-level keys."""

    def write(files, cases=(), manifest_extra="", *, name="agent", entrypoint="agent:answer", executor=""):
        folder = tmp_path / name
        manifest = (
            f'name = "{name}"\ntask = "Reply."\nentrypoint = "{entrypoint}"\n'
            + ('cases = "cases.jsonl"\n' if cases else "")
            + f'{manifest_extra}\n[executor]\nmodel = "openai/scripted"\napi_base = "{model.url}"\n{executor}\n'
        )
        rows = {"cases.jsonl": "".join(json.dumps(case) + "\n" for case in cases)} if cases else {}
        for path, content in {**files, **rows, "harness.toml": manifest}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder

    return write


@pytest.fixture
def make_harness(app, write_harness):
    """Write a folder as `write_harness` does, and register it."""
    from reharness.harnesses.registry import register

    return lambda *arguments, **options: register(app, write_harness(*arguments, **options))


@pytest.fixture
async def client(app):
    async with connect(app) as tools:
        yield tools


@pytest.fixture(autouse=True)
def git_without_identity(monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "user.useConfigOnly")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "true")


@pytest.fixture
def harness(make_harness):
    """Register an agent that echoes its question."""
    from tests.support.traces import ECHO

    return make_harness(ECHO)
