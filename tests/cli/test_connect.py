import json
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from reharness.cli.clients import connect_client
from reharness.errors import ReharnessError
from tests.support import one_call


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "WSL_DISTRO_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("client", ["claude-desktop", "claude-code", "cursor", "vscode"])
def test_other_entries_are_kept_and_backed_up(app, tmp_path, client):
    section = "servers" if client == "vscode" else "mcpServers"
    path, backup = connect_client(app, client)
    assert (path.is_relative_to(tmp_path), backup) == (True, None)
    old = "\ufeff" + json.dumps({"theme": "é", section: {"other": {"command": "x"}}})
    path.write_text(old)
    _, backup = connect_client(app, client)
    written = json.loads(path.read_text())
    assert (written["theme"], list(written[section]), backup.read_text()) == ("é", ["other", "reharness"], old)
    assert written[section]["reharness"]["env"] == {"REHARNESS_HOME": str(app.home)}
    assert connect_client(app, client) == (path, None)


@pytest.mark.parametrize("text", ['{\n// mine\n"servers": {}}', "[]", '{"servers": 3}'])
def test_a_file_that_cannot_be_kept_whole_is_left_alone(app, tmp_path, text):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ReharnessError, match="by hand"):
        connect_client(app, "vscode", tmp_path / "mcp.json")
    assert (tmp_path / "mcp.json").read_text() == text


@pytest.fixture
def windows(tmp_path, monkeypatch):
    """WSL, with scripts in the place of the two programs through which it asks Windows."""
    programs = {
        "cmd.exe": "sys.stdout.buffer.write(f'C:/Zoë/{sys.argv[-1].split(chr(37))[1]}\\r\\n'.encode('utf-16-le'))",
        "wslpath": f"print(sys.argv[-1].replace('C:', {str(tmp_path)!r}))",
    }
    for name, code in programs.items():
        (tmp_path / name).write_text(f"#!{sys.executable} -IS\nimport sys\n{code}")
        (tmp_path / name).chmod(0o755)
    for folder in ("APPDATA", "LOCALAPPDATA", "USERPROFILE"):
        (tmp_path / "Zoë" / folder).mkdir(parents=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    return tmp_path / "Zoë"


@pytest.mark.parametrize(
    ("client", "place"), [("vscode", "APPDATA/Code/User/mcp.json"), ("cursor", "USERPROFILE/.cursor/mcp.json")]
)
def test_under_wsl_the_windows_client_starts_the_linux_server(app, windows, client, place):
    assert connect_client(app, client)[0] == windows / place
    (entry,) = next(iter(json.loads((windows / place).read_text()).values())).values()
    assert (entry["command"], entry["args"][:2], sys.executable in entry["args"]) == ("wsl.exe", ["-d", "Ubuntu"], True)
    assert "wsl.exe" not in connect_client(app, client, windows.parent / "project.json")[0].read_text()
    assert "wsl.exe" not in connect_client(app, "claude-code")[0].read_text()


def test_claude_desktop_as_a_windows_package_gets_the_file_that_it_reads(app, windows):
    classic = windows / "APPDATA/Claude/claude_desktop_config.json"
    first, second = (windows / f"LOCALAPPDATA/Packages/Claude_{n}/LocalCache/Roaming/Claude" for n in "ab")
    assert connect_client(app, "claude-desktop")[0] == classic
    first.mkdir(parents=True)
    assert connect_client(app, "claude-desktop")[0] == classic
    classic.rename(windows / "aside")
    assert connect_client(app, "claude-desktop")[0] == first / classic.name
    (windows / "aside").rename(classic)
    assert connect_client(app, "claude-desktop")[0] == first / classic.name
    second.mkdir(parents=True)
    (second / classic.name).touch()
    with pytest.raises(ReharnessError, match=r"more than once.*--config"):
        connect_client(app, "claude-desktop")
    (windows.parent / "cmd.exe").unlink()
    with pytest.raises(ReharnessError, match=r"(?s)interop.*by hand"):
        connect_client(app, "claude-desktop")


async def test_the_entry_starts_the_server_from_any_folder(app, make_harness, tmp_path):
    make_harness(one_call.FILES)
    (tmp_path / "typer.py").write_text("raise SystemExit('shadowed')")
    entry = json.loads(connect_client(app, "cursor")[0].read_text())["mcpServers"]["reharness"]
    async with Client(StdioServerParameters(**entry, cwd=tmp_path)) as client:
        assert (await client.call_tool("list_harnesses", {})).structured_content["harnesses"][0]["name"] == "agent"


def test_the_bundle_has_the_projects_version():
    root = Path(__file__).parents[2]
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert json.loads((root / ".mcpb/manifest.json").read_text())["version"] == project["version"]


def test_half_an_emoji_in_the_clients_history_survives(app, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"history": "cut \ud83d"}))
    path, _ = connect_client(app, "claude-code", tmp_path / "config.json")
    assert json.loads(path.read_text())["history"] == "cut \ud83d"
