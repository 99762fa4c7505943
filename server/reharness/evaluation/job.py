from reharness.errors import ReharnessError
from reharness.evaluation.bench import open_bench
from reharness.runs.running import Running
from reharness.scoring.scorers import idle_score


async def evaluate(run: Running) -> None:
    cases, repeats = await run.cases(run.parameters["split"]), run.parameters["repeats"]
    if not cases:
        raise ReharnessError("The split has no usable cases. The operator adds fresh ones to the case file.")
    await run.publish(cases=len(cases), total=len(cases) * repeats, idle_score=idle_score(cases) or None)
    async with open_bench(run) as bench:
        await bench.measure(run.parameters["revision"], cases, repeats)
