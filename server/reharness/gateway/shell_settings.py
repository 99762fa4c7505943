"""Carries a shell's addresses, proxies and certificates to a server that a desktop client starts without them."""

import json
import os
import re
from pathlib import Path

from reharness.core.atomic import write_atomically
from reharness.core.vendors import VENDORS, Vendor
from reharness.errors import ReharnessError

FILE = "shell.json"
ADDRESSES = {name for vendor in VENDORS.values() for name in vendor.base_variables}
OTHERS = re.compile(
    r"\w+_API_(BASE|VERSION)|(?i:https?_proxy|no_proxy)|SSL_CERT_(FILE|DIR)|AWS_(PROFILE|(DEFAULT_)?REGION(_NAME)?)"
    r"|AWS_BEDROCK_RUNTIME_ENDPOINT|VERTEXAI_(PROJECT|LOCATION)|GOOGLE_APPLICATION_CREDENTIALS|RAY_(ADDRESS|AUTH_\w+)"
)


def save_shell_settings(home: Path, only_for: Vendor | None = None) -> None:
    """Replace the saved settings with this shell's. With `only_for`, leave other vendors' addresses as they are."""
    settings = _of_this_shell()
    if only_for and (saved := _saved(home)) is not None:
        others = ADDRESSES - set(only_for.base_variables)
        kept = {name: value for name, value in saved.items() if name not in only_for.base_variables}
        settings = kept | {name: value for name, value in settings.items() if name not in others}
    write_atomically(home / FILE, json.dumps(settings, indent=2).encode())  # privately: a proxy may have a password


def apply_shell_settings(home: Path) -> None:
    """Set each saved variable that this process lacks. An address of its own wins under any of the vendor's names."""
    own = {name for vendor in VENDORS.values() if vendor.base_in_environment() for name in vendor.base_variables}
    for name, value in (_saved(home) or {}).items():
        if name not in own:
            os.environ.setdefault(name, value)


def unsaved_shell_settings(home: Path) -> list[str]:
    """Name the variables in which this shell differs from what a desktop client's server would use."""
    saved, current = _saved(home), _of_this_shell()
    return [] if saved is None else sorted(name for name in saved | current if saved.get(name) != current.get(name))


def _of_this_shell() -> dict[str, str]:
    names = sorted(name for name in os.environ if name in ADDRESSES or OTHERS.fullmatch(name))
    return {name: os.environ[name] for name in names if os.environ[name]}


def _saved(home: Path) -> dict[str, str] | None:
    try:
        return {name: str(value) for name, value in json.loads((home / FILE).read_bytes()).items()}
    except FileNotFoundError:
        return None
    except (ValueError, AttributeError):
        raise ReharnessError(f"{home / FILE} is damaged. Run `reharness connect` again to write it.") from None
