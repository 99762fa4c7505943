"""Calls a second of a local model, one at a time and all at once.

    python benchmarks/local_model.py HOTPOTQA.jsonl [MODEL]

The file has IRCoT's format. Each prompt is a question, alone or after three of its paragraphs.
"""

import asyncio
import json
import sys
import time
from itertools import islice
from pathlib import Path

from reharness.gateway.local.executor import answer_locally

QUESTIONS = 48


async def main(data: str, model: str = "google/flan-t5-base") -> None:
    async def ask(prompt: str) -> str:
        body, _ = await answer_locally(
            model, None, {"messages": [{"role": "user", "content": prompt}], "max_tokens": 32}
        )
        return str(json.loads(body)["choices"][0]["message"]["content"])

    with Path(data).open() as lines:
        rows = [json.loads(line) for line in islice(lines, QUESTIONS)]
    await ask("Load the model.")
    print("paragraphs   one at a time   all at once   (calls a second)   same answers")
    for count in (0, 3):
        prompts = [
            "\n".join([*(context["paragraph_text"] for context in row["contexts"][:count]), row["question_text"]])
            for row in rows
        ]
        start = time.monotonic()
        alone = [await ask(prompt) for prompt in prompts]
        middle = time.monotonic()
        gather = await asyncio.gather(*map(ask, prompts))
        rates = len(rows) / (middle - start), len(rows) / (time.monotonic() - middle)
        same = sum(a == b for a, b in zip(alone, gather, strict=True))
        print(f"{count:10} {rates[0]:15.1f} {rates[1]:13.1f} {same:30}/{len(rows)}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
