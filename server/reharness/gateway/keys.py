"""Provider keys: one private file each under the home, or the provider's usual environment variable."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from reharness.core.atomic import write_atomically
from reharness.errors import ReharnessError, RunInterrupted

PROVIDER = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
KEY = re.compile(r"[!-~]{1,8192}")


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)
    source: str


def find_key(home: Path, provider: str) -> Key | None:
    """A stored key comes first, so that `key set` fixes a stale one in a client's environment."""
    path, variable = home / "keys" / provider, f"{provider.upper().replace('-', '_')}_API_KEY"
    if PROVIDER.fullmatch(provider) and path.is_file():
        key = Key(path.read_text().strip(), "the stored key")
    else:
        key = Key(os.environ.get(variable, "").strip(), f"the key in {variable}")
    if key.secret and not KEY.fullmatch(key.secret):
        raise RunInterrupted(
            f"There is a space or an odd character in {key.source}. Run `reharness key set {provider}`."
        )
    return key if key.secret else None


def store_key(home: Path, provider: str, secret: str) -> Path:
    if not PROVIDER.fullmatch(provider):
        raise ReharnessError("Name the provider as it stands before the slash in a model's name, such as `openai`.")
    if not KEY.fullmatch(secret):
        raise ReharnessError(
            "That is not a key: give one line with no spaces, and nothing but the key. Nothing was stored."
        )
    folder = home / "keys"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    path = folder / provider
    write_atomically(path, secret.encode())
    path.chmod(0o600)
    return path
