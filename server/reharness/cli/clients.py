"""Writes Reharness into the configuration of an MCP client."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from reharness.app import DATABASE_FILE, DATABASE_VARIABLE, App
from reharness.core.atomic import write_atomically
from reharness.errors import ReharnessError
from reharness.gateway.shell_settings import save_shell_settings

# -P keeps the client's working directory, which may be anyone's project, off the import path.
SERVE = [sys.executable, "-P", "-m", "reharness", "serve"]
DESKTOP_FILE = "Claude/claude_desktop_config.json"


def connect_client(app: App, client: str, config: Path | None = None) -> tuple[Path, Path | None]:
    """Return the file that was written, and the backup of what it held."""
    if sys.platform == "win32":
        raise ReharnessError(
            "Nothing can be evaluated on Windows itself. Run `wsl --install`, install Reharness inside the "
            "distribution, and run this command there."
        )
    section, entry = "servers" if client == "vscode" else "mcpServers", _entry(app, client, config)
    by_hand = f'Add this under "{section}" by hand:\n"reharness": {json.dumps(entry, indent=2)}'
    save_shell_settings(app.home)
    if url := os.environ.get(DATABASE_VARIABLE):
        write_atomically(app.home / DATABASE_FILE, url.encode())  # it may hold a password
    try:
        path = (config or _usual_file(client, entry["command"] == "wsl.exe")).expanduser().resolve()
    except ReharnessError as error:
        raise ReharnessError(f"{error} Name the client's file with --config. Or: {by_hand}") from None
    try:
        old = json.loads(path.read_text(encoding="utf-8-sig").strip() or "{}") if path.exists() else {}
        new = {**old, section: {**old.get(section, {}), "reharness": entry}}
    except (ValueError, TypeError) as error:
        raise ReharnessError(f"{path} is not a plain JSON object ({error}), so it is unchanged. {by_hand}") from None
    if new == old:
        return path, None
    backup = path.with_name(f"{path.name}.{time.strftime('%Y%m%d-%H%M%S')}.bak") if path.exists() else None
    if backup and not backup.exists():
        write_atomically(backup, path.read_bytes())
    write_atomically(path, json.dumps(new, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
    return path, backup


def _entry(app: App, client: str, config: Path | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"command": SERVE[0], "args": SERVE[1:], "env": {"REHARNESS_HOME": str(app.home)}}
    if (distribution := os.environ.get("WSL_DISTRO_NAME")) and _runs_on_windows(client, config):
        entry = {"command": "wsl.exe", "args": ["-d", distribution, "-e", "env", f"REHARNESS_HOME={app.home}", *SERVE]}
    return {"type": "stdio", **entry} if client in ("claude-code", "vscode") else entry


def _runs_on_windows(client: str, config: Path | None) -> bool:
    """Tell whether Windows starts the server under WSL. An editor starts it in Linux only from a file kept there."""
    if client == "claude-code":
        return False
    return client == "claude-desktop" or config is None or config.expanduser().resolve().is_relative_to("/mnt")


def _usual_file(client: str, on_windows: bool) -> Path:
    home = _windows_folder("USERPROFILE") if on_windows else Path.home()
    if client == "claude-code":
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or home) / ".claude.json"
    if client == "cursor":
        return home / ".cursor" / "mcp.json"
    if on_windows:
        settings = _windows_folder("APPDATA")
    elif sys.platform == "darwin":
        settings = home / "Library" / "Application Support"
    else:
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    if client == "vscode":
        return settings / "Code" / "User" / "mcp.json"
    return _packaged_file(settings / DESKTOP_FILE) if on_windows else settings / DESKTOP_FILE


def _packaged_file(classic: Path) -> Path:
    """Choose Claude Desktop's file. As an MSIX package it reads a copy of its own, once there is one."""
    packages = (_windows_folder("LOCALAPPDATA") / "Packages").glob("Claude_*")
    copies = [package / "LocalCache" / "Roaming" / DESKTOP_FILE for package in packages]
    candidates = [copy for copy in copies if copy.exists()] or ([] if classic.exists() else copies) or [classic]
    if len(candidates) > 1:
        raise ReharnessError(f"Claude Desktop is installed more than once: {', '.join(map(str, sorted(candidates)))}.")
    return candidates[0]


def _windows_folder(variable: str) -> Path:
    try:
        # /u makes cmd write UTF-16, whatever the console's code page.
        folder = _output("cmd.exe", "/d", "/u", "/c", f"echo %{variable}%").decode("utf-16-le").strip()
        if (path := Path(os.fsdecode(_output("wslpath", "-u", folder)).strip())).is_dir():
            return path
    except (OSError, UnicodeError, subprocess.SubprocessError):
        pass
    raise ReharnessError(f"Windows did not say where %{variable}% is, as when WSL's interop is switched off.")


def _output(*command: str) -> bytes:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=30).stdout
