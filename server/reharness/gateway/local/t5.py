"""The T5 family on CTranslate2."""

import os
from pathlib import Path
from typing import Any

import ctranslate2
from tokenizers import Tokenizer

from reharness.errors import RunInterrupted
from reharness.gateway.faults import BadRequest
from reharness.gateway.local.conversion import converted
from reharness.gateway.local.engine import Generation, Sampling

MAX_PROMPT_TOKENS = 2048  # positions are relative, so the limit is memory, which grows with the square of this
MAX_REPLY_TOKENS = 1024
MAX_WORKERS = 4


class T5:
    """Generates with a T5 model, on CTranslate2."""

    defaults = Sampling(max_tokens=256)
    batch_tokens = 2048

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        if not (folder / "tokenizer.json").is_file():
            raise RunInterrupted(f"{folder} has no tokenizer.json. Save the model's fast tokenizer beside it.")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._end = config.get("eos_token_id", 1)
        # A batch on each core does more in a second than all cores on one batch.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.workers = min(cores, MAX_WORKERS)
        self._model = ctranslate2.Translator(
            str(converted(folder, config)),
            compute_type="int8",
            inter_threads=self.workers,
            intra_threads=min(cores // self.workers, 4),
        )

    def encode(self, messages: list[dict[str, str]]) -> list[int]:
        """Tokenise the messages. T5 has no chat format, so roles are written out only for a conversation."""
        if any(message["role"] == "assistant" for message in messages):
            turns = [f"{message['role'].capitalize()}: {message['content']}" for message in messages] + ["Assistant:"]
        else:
            turns = [message["content"] for message in messages]
        text = "\n\n".join(turns)
        tokens: list[int] | None = self._tokenizer.encode(text).ids if len(text) <= 100 * MAX_PROMPT_TOKENS else None
        if tokens is None or len(tokens) > MAX_PROMPT_TOKENS:
            # Cutting either end could drop the question, and the answer would look like the model's mistake.
            raise BadRequest(
                f"The prompt is longer than this model's context of {MAX_PROMPT_TOKENS} tokens. Give it less.",
                code="context_length_exceeded",
            )
        return tokens or [self._end]

    def generate(self, prompts: list[list[int]], sampling: Sampling) -> list[Generation]:
        results = self._model.translate_batch(
            [[str(token) for token in prompt] for prompt in prompts],
            beam_size=1,
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=min(sampling.max_tokens, MAX_REPLY_TOKENS),
            return_end_token=True,
            sampling_topk=0 if sampling.temperature else 1,
            sampling_topp=sampling.top_p if sampling.temperature else 1,
            sampling_temperature=sampling.temperature or 1,
        )
        outputs = [[int(token) for token in result.hypotheses[0]] for result in results]
        return [Generation(self._tokenizer.decode(ids), len(ids), ids[-1:] != [self._end]) for ids in outputs]
