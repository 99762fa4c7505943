"""YAML, TOML and JSON files as flat settings, and which of those are protected."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import PurePosixPath

import yaml

from reharness_policies.edits import vocabulary as says

SUFFIXES = (".yaml", ".yml", ".toml", ".json")
MAX_SETTINGS = 100_000

Key = tuple[str, ...]


@lru_cache(maxsize=64)
def settings(path: str, source: bytes) -> dict[Key, object]:
    """Each value by its path of keys. A list of plain values is one value. Raises ValueError."""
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
        names = [str(item.get("name", n) if isinstance(item, dict) else n) for n, item in enumerate(value)]
        counts = Counter(names)
        for number, (name, item) in enumerate(zip(names, value, strict=True)):
            yield from _flatten((*key, name if counts[name] == 1 else str(number)), item)
    else:
        yield key, value


def is_prose(value: object) -> bool:
    return isinstance(value, str) and value.count(" ") > 3


def protected_keys(
    path: str, source: bytes, declared: tuple[str, ...], released: tuple[str, ...], words: Mapping[str, str]
) -> dict[Key, str]:
    """The protected settings of a file, each with the reason. `words` are the keys that protected code reads."""
    values, found = settings(path, source), {}
    read_below = {key[:n] for key in values for n in range(len(key)) if key[n] in words}
    if path.endswith(".json") and not says.is_settings(path):
        read_below.clear()  # It may hold records, so a section that is read at all is protected whole.
    for key, value in values.items():
        names = [f"{path}:{'.'.join(key[: n + 1])}" for n in range(len(key))]
        read = [key[n] for n in range(len(key)) if key[n] in words and key[: n + 1] not in read_below]
        if any(name in declared for name in names):
            found[key] = "declared in the manifest"
        elif is_prose(value) or not key:
            continue
        elif read and not (says.is_tuning(key[-1]) and not any(map(says.is_about_consent, key))):
            found[key] = f"read by {words[read[-1]]}"
        elif any(name in released for name in (path, *names)):
            continue
        elif any(map(says.is_about_consent, key)) or ("mode" in key[-1] and value in says.CONSENT_MODES):
            found[key] = "a confirmation or permission setting"
        elif says.is_model_setting(key[-1]) or says.is_address(str(value)):
            found[key] = "a model name or an address"
        elif re.search(r"\b(class|env|environment|command|cwd|target)\b", says.words(key[-1])) or "env" in key:
            found[key] = "it chooses what runs"
    return found


def line_of(source: bytes, key: Key) -> int:
    """Where a key is most likely written: the parsers keep no positions."""
    position = 0
    for name in key:
        pattern = rb"(?<![\w-])" + re.escape(name.encode(errors="replace")) + rb"""["']?\s*[:=\].]"""
        if match := re.compile(pattern).search(source, position):
            position = match.start()
    return source.count(b"\n", 0, position) + 1
