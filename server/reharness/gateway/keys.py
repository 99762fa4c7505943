"""Provider keys: one private file each under the home, or the provider's usual environment variable."""

import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import quote, urlsplit

from reharness.core.atomic import write_atomically
from reharness.core.vendors import VENDORS, Vendor, vendor_named
from reharness.errors import ReharnessError, RunInterrupted

PROVIDER = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
KEY = re.compile(r"[!-~]{1,8192}")
ALIASES = {"google": "gemini", "claude": "anthropic", "azure_openai": "azure"}


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)
    source: str


def find_key(home: Path, vendor: Vendor, base: str | None) -> Key | None:
    """Find the key for a vendor at an address. A stored one comes first, so that `key set` fixes a stale variable."""
    names = [vendor.name, *(name for name, other in VENDORS.items() if other is vendor)]
    files = [_file_name(vendor, base), *names] if PROVIDER.fullmatch(vendor.name) else []
    paths = (home / "keys" / name for name in files)
    stored = (Key(path.read_text().strip(), "the stored key") for path in paths if path.is_file())
    given = (Key(os.environ.get(name, "").strip(), f"the key in {name}") for name in vendor.key_variables)
    key = next((key for key in (*stored, *given) if key.secret), None)
    if key and not KEY.fullmatch(key.secret):
        raise RunInterrupted(
            f"There is a space or an odd character in {key.source}. Run `reharness key set {vendor.name}`."
        )
    return key


def known_vendor(name: str) -> Vendor:
    """Return the vendor that a person means, or refuse a name that no model can have."""
    name = name.lower().removesuffix("_api_key")  # people give the variable's name
    name = ALIASES.get(name, name)
    if name not in VENDORS:
        from reharness.gateway.translation import litellm_module

        known = [getattr(provider, "value", provider) for provider in litellm_module().provider_list]
        if name not in known:
            close = get_close_matches(name[:100], VENDORS, 1) or get_close_matches(name[:100], known, 1)
            raise ReharnessError(
                f"No provider is named {name!r:.80}.{f' Did you mean `{close[0]}`?' if close else ''} Name it as it "
                "stands before the slash in a model's name. Nothing was stored."
            )
    return vendor_named(name)


def store_key(home: Path, vendor: Vendor, secret: str, base: str | None = None) -> Path:
    """Store a key for all of a vendor's models, or with `base`, for that host and port alone."""
    if not KEY.fullmatch(secret):
        raise ReharnessError(
            "That is not a key: give one line with no spaces, and nothing but the key. Nothing was stored."
        )
    if base is not None and not re.fullmatch(r"https?://[^\s/]{1,80}(/\S*)?", base):
        raise ReharnessError("The address must start with http:// or https://. Nothing was stored.")
    folder = home / "keys"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    path = folder / _file_name(vendor, base)
    write_atomically(path, secret.encode())
    path.chmod(0o600)
    return path


def _file_name(vendor: Vendor, base: str | None) -> str:
    host = urlsplit(base or "").netloc.rpartition("@")[2].lower()
    return vendor.name if host in ("", urlsplit(vendor.base or "").netloc) else f"{vendor.name}@{quote(host, safe='')}"
