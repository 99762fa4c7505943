"""GEPA's `optimize_anything`, as `loop.py` starts it in GEPA's own environment.

It has no model of its own. It asks `loop.py`, in JSON lines, to run its candidates and to call the proposer.
"""

import json
import sys
from typing import Any

from gepa.optimize_anything import EngineConfig, GEPAConfig, ReflectionConfig, optimize_anything


def main() -> None:
    pipe, sys.stdout = sys.stdout, sys.stderr  # GEPA logs with print

    def ask(**request: Any) -> Any:
        print(json.dumps(request), file=pipe, flush=True)
        return json.loads(input())

    def evaluate(pairs: list[tuple[dict[str, str], str]]) -> list[tuple[float, dict[str, Any]]]:
        return [(score, details) for score, details in ask(evaluate=pairs)]

    def is_spent(state: Any) -> bool:
        scores = state.program_full_scores_val_set
        return ask(best=state.program_candidates[scores.index(max(scores))], score=max(scores))

    task = json.loads(input())
    config = GEPAConfig(
        engine=EngineConfig(parallel=False, cache_evaluation=True, use_cloudpickle=False),
        reflection=ReflectionConfig(reflection_lm=lambda prompt: ask(propose=prompt)),
        stop_callbacks=is_spent,
    )
    result = optimize_anything(task.pop("files"), batch_evaluator=evaluate, config=config, **task)
    ask(best=result.best_candidate, score=max(result.val_aggregate_scores))


if __name__ == "__main__":
    main()
