"""What a proposer cannot learn from the files: the executor, the scorer, the limits and what `ctx` does."""

from reharness.core.manifest import Manifest

SCORERS = {
    "exact_match": "the whole output must equal the expected answer, in any letter case",
    "squad_match": "the whole output must equal the expected answer, apart from case, punctuation and articles",
    "f1": "the overlap of words between the output and the expected answer",
    "squad_f1": "the overlap of words between the output and the expected answer",
    "contains": "the output must hold the expected answer",
    "regex": "the output must match the expected pattern",
    "number": "the output must give the expected number",
    "json_field": "the output must be JSON with the expected fields",
    "judge": "a model compares the output with the expected answer",
}
LLM = "ctx.llm(prompt or messages, max_tokens=, temperature=) -> str asks the executor."
PYTHON = "ctx.python(code) -> str runs code and returns what it prints."
SEARCH = (
    "ctx.search(query, k) -> list[str] ranks a fixed corpus by BM25 on lower-cased words, with no stemming and no "
    'model call. A document with a title reads "title: text".'
)


def describe_setting(manifest: Manifest, uses_context: bool) -> str:
    """Write the facts that hold for every revision of a harness."""
    limits, promotion = manifest.limits, manifest.promotion
    caps = [f"{limits.calls_per_case} model calls and {limits.seconds_per_case:g} s in any case"]
    if promotion.max_cost_per_case is not None:
        caps.append(f"${promotion.max_cost_per_case:g} in the mean case")
    if promotion.max_seconds_per_case is not None:
        caps.append(f"{promotion.max_seconds_per_case:g} s in the mean case")
    scorer = SCORERS.get(manifest.scorer, "a function of the operator's")
    lines = [
        f"Task: {manifest.task}",
        f"Executor: {manifest.executor.model}, which cannot be changed.",
        f"Scorer: {scorer}. A crash scores 0.",
        f"Limits: {'; '.join(caps)}. No network.",
    ]
    if manifest.effects or manifest.world:
        lines.append("A case also fails if the agent's actions, or the state that they leave, are not as expected.")
    if manifest.user:
        lines.append(f"A model plays the user, for up to {manifest.user.max_turns} turns.")
    if uses_context:
        lines += [LLM, PYTHON, *([SEARCH] if manifest.corpus else [])]
    return "\n".join(lines)
