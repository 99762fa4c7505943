"""Finding a local model's files, and the engine that runs them."""

import json
from importlib.util import find_spec
from pathlib import Path

from reharness.core.hashing import digest
from reharness.errors import RunInterrupted
from reharness.gateway.local.engine import Engine

FILES = ["config.json", "tokenizer.json", "model*.safetensors"]
EXTRA = ("ctranslate2", "huggingface_hub", "safetensors", "tokenizers")


def is_folder(name: str) -> bool:
    return name.startswith((".", "~")) or Path(name).is_absolute()


def fingerprint(folder: Path) -> str:
    """Name a model's files by what changes when they do, without reading gigabytes."""
    files = sorted(path for path in folder.glob("*") if path.is_file())
    return digest([(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files])[:32]


def ensure_downloaded(name: str) -> Path:
    """Find the folder of `local/NAME`. A first download shows progress on stderr; later, no network is needed."""
    name = name.removeprefix("local/")
    if not all(map(find_spec, EXTRA)):
        raise RunInterrupted(
            f"The model local/{name} needs the extra `local`. In the clone, run `uv sync --inexact --extra local`."
        )
    if is_folder(name):
        return Path(name).expanduser()

    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(name, file.replace("*", "")) for file in FILES]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise RunInterrupted(
            f"The model local/{name} could not be downloaded from Hugging Face ({type(error).__name__}). Check its "
            "name, the network and the disk's space. A folder's name starts with `./` or `/`, as in local/./my-model."
        ) from error


def load_engine(name: str) -> Engine:
    adapter = is_folder(name) and (Path(name).expanduser() / "adapter_config.json").is_file()
    if not adapter:
        folder = ensure_downloaded(name)
        try:
            config = json.loads((folder / "config.json").read_text())
        except (OSError, ValueError):
            raise RunInterrupted(f"{folder} has no readable config.json. Check `model` in harness.toml.") from None
        if config.get("model_type") == "t5":
            from reharness.gateway.local.t5 import T5

            return T5(folder, config)

    from reharness.gateway.local.adapters import ChatModel

    return ChatModel(name)
