"""Load a chat model or an adapter, on the accelerator if there is one."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reharness.errors import ReharnessError


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "peft", "trl"))):
        raise ReharnessError(
            "Training and trained adapters need the extra `train`. In the clone, run `uv sync --inexact --extra train`."
        )
    # TRL reports each run. The hub's client reads the variable once, and may have been imported already.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True


def has_bfloat16() -> bool:
    """Tell whether the hardware has bfloat16. Where it is emulated, it is far slower than float32."""
    import torch

    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return not torch.accelerator.is_available() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def load_model(name: str, *, trainable: bool = False) -> tuple[Any, Any]:
    """Load the model, with its adapter if `name` is an adapter's folder, and its tokenizer."""
    require_extra()
    import torch
    from peft import PeftConfig, PeftModel
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    name = resolved(name)
    is_adapter = (Path(name) / "adapter_config.json").is_file()
    try:
        base = PeftConfig.from_pretrained(name).base_model_name_or_path if is_adapter else name
        tokenizer = AutoTokenizer.from_pretrained(base, padding_side="left")
        model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.bfloat16 if has_bfloat16() else torch.float32)
        if is_adapter:
            model = PeftModel.from_pretrained(model, name, is_trainable=trainable)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ReharnessError(f"Cannot load {name}. Name a chat model or a finished adapter. {reason:.300}") from None
    if not tokenizer.chat_template:
        raise ReharnessError(f"{base} has no chat template. Choose an instruction-tuned model.")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return model, tokenizer


def resolved(name: str) -> str:
    """Name a folder by its full path, so that an adapter finds its base model from anywhere."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def stop_tokens(model: Any, tokenizer: Any) -> list[int]:
    declared = model.generation_config.eos_token_id
    return sorted({tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])} - {None})
