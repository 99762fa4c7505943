"""Sharing a prompt must change nothing but the time. The models are tiny and random."""

from importlib.util import find_spec

import pytest

from reharness.training.trainer import Output, arguments_for
from tests.support import needs

needs(all(map(find_spec, ("torch", "trl", "peft"))), "the extra `train`")

ONE_PROMPT = [[3, 4, 5, 6]] * 4
REPLIES = [[7, 8, 1], [9, 1, 0], [7, 8, 1], [5, 5, 5]]


def trainer_for(folder, window=None, **options):
    import torch
    from datasets import Dataset
    from peft import LoraConfig, get_peft_model
    from tokenizers import Tokenizer, models
    from transformers import MistralConfig, MistralForCausalLM, PreTrainedTokenizerFast
    from trl import GRPOConfig

    from reharness.training.shared_prompt import SharedPromptTrainer

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = MistralConfig(vocab_size=12, num_hidden_layers=2, sliding_window=window, initializer_range=0.5, **sizes)
    lora = LoraConfig(target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")
    words = Tokenizer(models.WordLevel({str(n): n for n in range(12)}, "2"))
    options |= {"num_generations": 4, "per_device_train_batch_size": 4, "temperature": 0.7, "bf16": False}
    return SharedPromptTrainer(
        get_peft_model(MistralForCausalLM(config), lora),
        lambda completions, **unused: [0] * len(completions),
        arguments_for(GRPOConfig, "grpo", options | {"use_cpu": True}, Output(folder)),
        train_dataset=Dataset.from_dict({"prompt": ["3"]}),
        processing_class=PreTrainedTokenizerFast(tokenizer_object=words, pad_token="0", eos_token="1"),
    )


def tokens_read(model):
    counts = []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, output: counts.append(inputs[0].numel()))
    return counts


@pytest.mark.parametrize(
    ("prompts", "options", "tokens"),
    [
        (ONE_PROMPT, {}, 3 + 3 * 4),
        ([*ONE_PROMPT[1:], [6, 4, 5, 6]], {}, 4 * 7),
        (ONE_PROMPT, {"window": 3}, 4 * 7),
        (ONE_PROMPT, {"activation_checkpointing": True}, 4 * 7),
    ],
)
def test_probabilities_and_gradients_are_those_of_trl(tmp_path, prompts, options, tokens):
    import torch
    from trl import GRPOTrainer

    trainer = trainer_for(tmp_path, **options)
    ids = torch.cat([torch.tensor(prompts), torch.tensor(REPLIES)], dim=1)
    weights = [weight for weight in trainer.model.parameters() if weight.requires_grad]

    def results(kind):
        score = kind._get_per_token_logps_and_entropies
        logps, entropies, _ = score(trainer, trainer.model, ids, (ids > 0).long(), 3, compute_entropy=True)
        return logps, entropies, torch.autograd.grad(logps.sum(1) @ torch.tensor([1, -2, 0.5, 3]), weights)

    expected, read = results(GRPOTrainer), tokens_read(trainer.model)
    torch.testing.assert_close(results(type(trainer)), expected, atol=1e-3, rtol=1e-3)
    assert sum(read) == tokens


def test_the_same_replies_are_sampled(tmp_path):
    import torch

    model, ids = trainer_for(tmp_path).model, torch.tensor(ONE_PROMPT)

    def sample(generate):
        torch.manual_seed(0)
        return generate(input_ids=ids, attention_mask=torch.ones_like(ids), do_sample=True, max_new_tokens=6).tolist()

    expected, read = sample(model.get_base_model().generate), tokens_read(model)
    assert sample(model.generate) == expected
    assert read[:2] == [4, 4]  # the prompt once, then a token for each reply
