from pathlib import Path

import anyio

from reharness.core.case import Case
from reharness.core.harness import Harness
from reharness.core.manifest import Manifest
from reharness.core.trace import Trace
from reharness.scoring.scorers import open_scorer


def score(scorer, output, steps=(), error=None, **fields):
    manifest = Manifest(name="h", task="", entrypoint="a:b", scorer=scorer, executor={"model": "m"})
    harness = Harness(name="h", folder=Path(), manifest=manifest, live_revision="", manifest_hash="", cases_hash="")

    async def run():
        async with open_scorer(harness, None, None) as scored:
            return await scored(Case(id="c", input="q", **fields), Trace(output=output, steps=steps, error=error))

    return anyio.run(run)
