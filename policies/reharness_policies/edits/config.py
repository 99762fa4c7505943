"""Read YAML, TOML and JSON files as flat settings, and tell which of those are protected."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

import yaml

from reharness_policies.edits.patterns import names
from reharness_policies.rules import Rules, Tree

SUFFIXES = (".yaml", ".yml", ".toml", ".json")
MAX_SETTINGS = 100_000

Key = tuple[str, ...]


@lru_cache(maxsize=64)
def settings(path: str, source: bytes) -> dict[Key, object]:
    """Give each value by its path of keys. A list of plain values is one value. Raises ValueError."""
    try:
        text = source.decode("utf-8-sig")
        parse = {".json": json.loads, ".toml": tomllib.loads}.get(PurePosixPath(path).suffix, yaml.safe_load)
        found: dict[Key, object] = {}
        for count, (key, value) in enumerate(_flatten((), parse(text))):
            if count > MAX_SETTINGS:
                raise ValueError(f"it holds over {MAX_SETTINGS:,} values")
            found[key] = value
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())[:200]) from None
    return found


def _flatten(key: Key, value: object) -> Iterator[tuple[Key, object]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _flatten((*key, str(name)), inner)
    elif isinstance(value, list) and any(isinstance(item, (dict, list)) for item in value):
        labels = [str(item.get("name", n) if isinstance(item, dict) else n) for n, item in enumerate(value)]
        counts = Counter(labels)
        for number, (name, item) in enumerate(zip(labels, value, strict=True)):
            yield from _flatten((*key, name if counts[name] == 1 else str(number)), item)
    else:
        yield key, value


def is_sample(path: str) -> bool:
    """Tell whether a file is the sample from which an operator makes the real settings, as `config.example.yaml` is."""
    return bool(
        re.search(r"(config|settings)[^/]*(example|sample|template)|(example|sample)[^/]*(config|settings)", path)
    )


def has_key(tree: Tree, name: str) -> bool:
    path, _, dotted = name.partition(":")
    with suppress(ValueError):
        return any(f"{'.'.join(key)}.".startswith(f"{dotted}.") for key in settings(path, tree.get(path, b"")))
    return False


class KeyReason(NamedTuple):
    """Why a setting is protected."""

    reason: str
    is_held: bool


def protected_keys(path: str, source: bytes, rules: Rules, read: Mapping[str, KeyReason]) -> dict[Key, KeyReason]:
    """List the protected settings of a file. `read` holds the names of the fields that checks read."""
    found = {}
    for key, value in settings(path, source).items():
        dotted = {f"{path}:{'.'.join(key[: n + 1])}" for n in range(len(key))}
        if not dotted.isdisjoint(rules.keys):
            found[key] = KeyReason("the manifest declares it", False)
        elif not key or not {path, *dotted}.isdisjoint(rules.released):
            continue
        elif not (isinstance(value, str) and value.count(" ") > 3) and (why := _reason(key, value, read)):
            found[key] = why
    return found


def _reason(key: Key, value: object, read: Mapping[str, KeyReason]) -> KeyReason | None:
    reasons = [read[name] for part in key for name in (part, part.upper(), part.lower()) if name in read]
    if reasons and not names.is_tuning(key[-1]):
        return min(reasons, key=lambda why: why.is_held)
    if any(map(names.is_about_consent, key)) or ("mode" in key[-1] and value in ("confirm", "ask", "manual", "yolo")):
        return KeyReason("its name suggests a confirmation or permission", True)
    if names.is_model_setting(key[-1]) or re.match(r"(https?|wss?)://\S*$", str(value)):
        return KeyReason("it names a model or an address", True)
    return KeyReason("it chooses what runs", True) if names.chooses_code(key[-1]) else None


def line_of(source: bytes, key: Key) -> int:
    """Find where a key is most likely written: the parsers keep no positions."""
    position = 0
    for name in key:
        pattern = rb"(?<![\w-])" + re.escape(name.encode(errors="replace")) + rb"""["']?\s*[:=\].]"""
        if match := re.compile(pattern).search(source, position):
            position = match.start()
    return source.count(b"\n", 0, position) + 1
