"""Writes Reharness into the configuration of an MCP client."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from reharness.app import DATABASE_FILE, DATABASE_VARIABLE, App
from reharness.core.atomic import write_atomically
from reharness.errors import ReharnessError

# -P keeps the client's working directory, which may be anyone's project, off the import path.
SERVE = [sys.executable, "-P", "-m", "reharness", "serve"]


def connect_client(app: App, client: str, config: Path | None = None) -> tuple[Path, Path | None]:
    """Return the file that was written, and the backup of what it held."""
    section, entry = "servers" if client == "vscode" else "mcpServers", _entry(app, client)
    by_hand = f'Add this under "{section}" by hand:\n"reharness": {json.dumps(entry, indent=2)}'
    if config is None and entry["command"] == "wsl.exe":
        raise ReharnessError(f"Name Claude Desktop's file with --config /mnt/c/... {by_hand}")
    path = (config or _usual_file(client)).expanduser().resolve()
    try:
        old = json.loads(path.read_text(encoding="utf-8-sig").strip() or "{}") if path.exists() else {}
        new = {**old, section: {**old.get(section, {}), "reharness": entry}}
    except (ValueError, TypeError) as error:
        raise ReharnessError(f"{path} is not a plain JSON object ({error}), so it is unchanged. {by_hand}") from None
    if url := os.environ.get(DATABASE_VARIABLE):
        write_atomically(app.home / DATABASE_FILE, url.encode())  # it may hold a password
    if new == old:
        return path, None
    backup = path.with_name(f"{path.name}.{time.strftime('%Y%m%d-%H%M%S')}.bak") if path.exists() else None
    if backup and not backup.exists():
        write_atomically(backup, path.read_bytes())
    write_atomically(path, json.dumps(new, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
    return path, backup


def _entry(app: App, client: str) -> dict[str, Any]:
    if client == "claude-desktop" and (distribution := os.environ.get("WSL_DISTRO_NAME")):
        return {"command": "wsl.exe", "args": ["-d", distribution, "-e", "env", f"REHARNESS_HOME={app.home}", *SERVE]}
    entry = {"command": SERVE[0], "args": SERVE[1:], "env": {"REHARNESS_HOME": str(app.home)}}
    return {"type": "stdio", **entry} if client in ("claude-code", "vscode") else entry


def _usual_file(client: str) -> Path:
    home = Path.home()
    settings = {
        "darwin": home / "Library" / "Application Support",
        "win32": Path(os.environ.get("APPDATA", home)),
    }.get(sys.platform, Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config"))
    return {
        "claude-desktop": settings / "Claude" / "claude_desktop_config.json",
        "claude-code": Path(os.environ.get("CLAUDE_CONFIG_DIR") or home) / ".claude.json",
        "cursor": home / ".cursor" / "mcp.json",
        "vscode": settings / "Code" / "User" / "mcp.json",
    }[client]
