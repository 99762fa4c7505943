import asyncio
import json
import os
from importlib.util import find_spec

import pytest

from reharness.errors import RunInterrupted
from reharness.gateway.gateway import open_gateway
from reharness.sandbox.contract import CallRefused
from tests.support import needs
from tests.support.replies import ask

needs(find_spec("ctranslate2"), "the extra `local`")

WORDS = ["<pad>", "</s>", "<unk>", *(f"w{n}" for n in range(29))]
WIDTH = 32


def write_t5(folder, seed, feed_forward="gated-gelu"):
    """A tiny T5 of random weights."""
    import numpy as np
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, pre_tokenizers

    square, norm = (WIDTH, WIDTH), (WIDTH,)
    shapes = {"shared": (len(WORDS), WIDTH), "lm_head": (len(WORDS), WIDTH)}
    for side, kinds in [("encoder", ["SelfAttention"]), ("decoder", ["SelfAttention", "EncDecAttention"])]:
        layer = f"{side}.block.0.layer"
        shapes |= {f"{side}.final_layer_norm": norm, f"{layer}.0.SelfAttention.relative_attention_bias": (32, 2)}
        shapes |= {f"{layer}.{n}.{kind}.{part}": square for n, kind in enumerate(kinds) for part in "qkvo"}
        shapes |= {f"{layer}.{n}.layer_norm": norm for n in range(len(kinds) + 1)}
        shapes |= {f"{layer}.{len(kinds)}.DenseReluDense.{part}": square for part in ("wi", "wi_0", "wi_1", "wo")}
    random = np.random.default_rng(seed)
    weights = {f"{name}.weight": random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    weights["lm_head.weight"][:3] = 0  # so that it goes on writing words
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "t5", "d_model": WIDTH, "num_layers": 1, "num_heads": 2, "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config | {"feed_forward_proj": feed_forward}))
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(4)  # as some published tokenizers are saved
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.fixture
def tiny(tmp_path, monkeypatch, harness):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_t5(tmp_path / "tiny", seed=0)
    return harness("local/./tiny", api_base=None, limits={"cost_per_run": 0})


async def test_batched_calls_get_the_answers_that_they_get_alone(app, tiny, capfd):
    prompts = [" ".join(WORDS[3 + n : 9 + 2 * n]) for n in range(10)]
    async with open_gateway(app, tiny, "run") as gateway:
        alone = [await ask(gateway, prompt, max_tokens=5) for prompt in prompts]
        gather = await asyncio.gather(*(ask(gateway, prompt, repeat=1, max_tokens=5) for prompt in prompts))
    assert [step.output for step in gather] == [step.output for step in alone]
    assert len({step.output for step in alone}) > 5
    assert (alone[0].input_tokens, alone[0].output_tokens, alone[0].truncated, alone[0].cost) == (6, 5, True, 0)
    assert capfd.readouterr().out == ""


async def test_settings_are_honoured_or_refused(app, tiny):
    async with open_gateway(app, tiny, "run") as gateway:
        greedy = (await ask(gateway, "w1 w2", max_tokens=8)).output
        stopped = await ask(gateway, "w1 w2", max_tokens=8, stop=" ")
        assert (stopped.output, stopped.truncated) == (greedy.split()[0], False)
        samples = await asyncio.gather(
            *(ask(gateway, "w1 w2", repeat=n, max_tokens=8, temperature=2) for n in range(20))
        )
        assert len({sample.output for sample in samples}) > 1
        with pytest.raises(CallRefused, match="2048 tokens"):
            await ask(gateway, "w1 " * 2049)
        with pytest.raises(CallRefused, match="no tools"):
            await ask(gateway, tools=[{"type": "function", "function": {"name": "fee"}}])
        with pytest.raises(CallRefused, match="temperature"):
            await ask(gateway, temperature="hot")


async def test_new_weights_in_a_folder_are_loaded_and_not_replayed(app, tiny, tmp_path):
    async def answer():
        async with open_gateway(app, tiny, "run") as gateway:
            return await ask(gateway, "w1 w2", max_tokens=8)

    before = await answer()
    assert (await answer()).replayed
    write_t5(tmp_path / "tiny", seed=1, feed_forward="relu")
    assert (await answer()).output != before.output


async def test_a_broken_model_interrupts_the_run_and_leaves_nothing_half_converted(app, tiny, tmp_path):
    for broken, reason in [("model.safetensors", "does not hold a whole T5"), ("config.json", "no readable config")]:
        os.truncate(tmp_path / "tiny" / broken, 20)
        async with open_gateway(app, tiny, "run") as gateway:
            with pytest.raises(RunInterrupted, match=reason):
                await ask(gateway)
    assert not list(tmp_path.glob("cache/**/model.bin"))


@pytest.mark.skipif(not os.environ.get("REHARNESS_TEST_ALL"), reason="downloads 300 MB; set REHARNESS_TEST_ALL")
async def test_flan_t5_reads_a_passage(app, harness):
    prompt = "The shop opens at nine. Cancelling a booking costs 40 euros.\nQuestion: What does cancelling cost?"
    async with open_gateway(app, harness("local/google/flan-t5-small", api_base=None), "run") as gateway:
        step = await ask(gateway, prompt)
    assert (step.output, step.truncated) == ("40 euros", False)
