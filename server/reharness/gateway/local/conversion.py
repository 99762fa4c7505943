"""T5 weights from safetensors to CTranslate2 in 8 bits, with no PyTorch."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open

from reharness.errors import RunInterrupted
from reharness.gateway.local.models import fingerprint

FORMAT = 1  # raise it when the conversion changes
Weight = Callable[[str], Any]


def converted(folder: Path, config: dict[str, Any]) -> Path:
    """Return the converted model's folder. It is made once, and appears whole or not at all."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "reharness"
    target = cache / f"t5-{FORMAT}-{fingerprint(folder)}"
    partial = target.with_suffix(".partial")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                _convert(folder, config, partial)
                partial.rename(target)
    except OSError as error:
        raise RunInterrupted(f"The converted model cannot be written to {cache}: {error.strerror}.") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise RunInterrupted(
            f"{folder} does not hold a whole T5 model as float32 or float16 safetensors ({error}). "
            "Download it again, or check `model` in harness.toml."
        ) from error
    return target


def _convert(folder: Path, config: dict[str, Any], target: Path) -> None:
    from ctranslate2.specs import Activation, TransformerSpec

    feed_forward = config.get("feed_forward_proj", "relu")
    activations = {"relu": Activation.RELU, "gated-gelu": Activation.GELUTanh, "gated-silu": Activation.SWISH}
    spec = TransformerSpec.from_config(
        (config["num_layers"], config.get("num_decoder_layers") or config["num_layers"]),
        config["num_heads"],
        activation=activations[feed_forward],
        ffn_glu=feed_forward.startswith("gated"),
        relative_attention_bias=True,
        rms_norm=True,
    )
    with ExitStack() as stack:
        shards = [stack.enter_context(safe_open(path, "np")) for path in folder.glob("model*.safetensors")]
        shard_of = {name: shard for shard in shards for name in shard.keys()}  # noqa: SIM118

        def weight(name: str) -> Any:
            return shard_of[f"{name}.weight"].get_tensor(f"{name}.weight").astype(np.float32, copy=False)

        embeddings = weight("shared")
        spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = embeddings
        spec.decoder.projection.weight = weight("lm_head") if "lm_head.weight" in shard_of else embeddings
        if config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)):
            spec.decoder.scale_outputs = config["d_model"] ** -0.5
        for side in ("encoder", "decoder"):
            _fill_stack(getattr(spec, side), side, weight, config.get("relative_attention_max_distance", 128))

    # Tokens are named by their ids, so that the tokenizer alone knows their text.
    vocabulary = [str(token) for token in range(len(embeddings))]
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    spec.config.bos_token = spec.config.decoder_start_token = str(config.get("decoder_start_token_id", 0))
    spec.config.eos_token, spec.config.unk_token = str(config.get("eos_token_id", 1)), "2"
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))


def _fill_stack(stack: Any, side: str, weight: Weight, max_distance: int) -> None:
    stack.scale_embeddings = False
    stack.layer_norm.gamma = weight(f"{side}.final_layer_norm")
    positions = weight(f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias")  # shared by all layers
    for number, layer in enumerate(stack.layer):
        block = f"{side}.block.{number}.layer"
        _fill_attention(layer.self_attention, f"{block}.0", "SelfAttention", ("qkv", "o"), weight)
        layer.self_attention.relative_attention_bias = positions
        layer.self_attention.relative_attention_max_distance = np.int32(max_distance)
        if side == "decoder":
            _fill_attention(layer.attention, f"{block}.1", "EncDecAttention", ("q", "kv", "o"), weight)
        last = f"{block}.{2 if side == 'decoder' else 1}"
        layer.ffn.layer_norm.gamma = weight(f"{last}.layer_norm")
        layer.ffn.linear_1.weight = weight(f"{last}.DenseReluDense.wo")
        if hasattr(layer.ffn, "linear_0_noact"):
            layer.ffn.linear_0.weight = weight(f"{last}.DenseReluDense.wi_0")
            layer.ffn.linear_0_noact.weight = weight(f"{last}.DenseReluDense.wi_1")
        else:
            layer.ffn.linear_0.weight = weight(f"{last}.DenseReluDense.wi")


def _fill_attention(attention: Any, prefix: str, kind: str, fused: tuple[str, ...], weight: Weight) -> None:
    attention.queries_scale = 1.0
    attention.layer_norm.gamma = weight(f"{prefix}.layer_norm")
    for linear, parts in zip(attention.linear, fused, strict=True):
        linear.weight = np.concatenate([weight(f"{prefix}.{kind}.{part}") for part in parts])
