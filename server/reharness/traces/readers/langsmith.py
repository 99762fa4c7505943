"""LangSmith's runs."""

from collections.abc import Iterator

from reharness.core.text import text_of
from reharness.traces.readers.messages import answer_of, asked_of, model_call, work_step
from reharness.traces.readers.values import Json, amount, count, first, identifier, moment
from reharness.traces.revisions import named_revision
from reharness.traces.spans import Rating, Span


def runs_of_batch(batch: Json) -> list[Json]:
    """An ingest batch posts a run as it starts, and patches it as it ends."""
    runs: dict[str, Json] = {}
    for run in [*(batch.get("post") or []), *(batch.get("patch") or [])]:
        runs[run["id"]] = runs.get(run["id"], {}) | {key: value for key, value in run.items() if value is not None}
    return list(runs.values())


def with_children(run: Json) -> Iterator[Json]:
    yield run
    for child in run.get("child_runs") or []:
        yield from with_children({"trace_id": _trace_id(run), "parent_run_id": run.get("id")} | child)


def read_run(run: Json) -> Span:
    kind, inputs, outputs = run["run_type"], run.get("inputs"), run.get("outputs")
    extra = run.get("extra") or {}
    metadata = extra.get("metadata") or {}
    start = moment(run.get("start_time"))
    end = moment(run.get("end_time")) or start
    error = text_of(run.get("error")) or ("failed" if run.get("status") == "error" else None)
    step = work_step(kind, run.get("name"), inputs, outputs)
    if kind == "llm":
        name = metadata.get("ls_model_name") or (inputs or {}).get("model") or run.get("name")
        step = model_call(name, inputs, outputs, settings=extra.get("invocation_params"))
    if step:
        step.error, step.seconds = error, max(0, end - start)
    # A chain or a tool carries the sum of the calls under it.
    if step and kind in ("llm", "embedding"):
        usage = first(outputs or {}, "usage_metadata", "usage") or metadata.get("usage_metadata")
        usage = usage or ((outputs or {}).get("llm_output") or {}).get("token_usage") or {}
        step.input_tokens = count(run.get("prompt_tokens") or first(usage, "input_tokens", "prompt_tokens"))
        step.output_tokens = count(run.get("completion_tokens") or first(usage, "output_tokens", "completion_tokens"))
        step.cost = amount(run.get("total_cost"))
    return Span(
        trace=identifier(_trace_id(run), "`trace_id`"),
        id=identifier(run.get("id"), "`id`"),
        parent=run.get("parent_run_id"),
        start=start,
        end=end,
        step=step,
        asked=[] if step else asked_of(inputs),
        output=None if step else answer_of(outputs),
        error=error,
        conversation=text_of(first(metadata, "thread_id", "session_id", "conversation_id")) or None,
        revision=named_revision(metadata),
    )


def read_feedback(run: Json) -> Iterator[Span]:
    """Yield each key of a run's `feedback_stats` with its mean, or else with each of its labels."""
    trace = identifier(_trace_id(run), "`trace_id`")
    for name, stats in (run.get("feedback_stats") or {}).items():
        mean = amount(stats.get("avg"))
        for number, value in enumerate(stats.get("values") or [] if mean is None else [mean]):
            yield Span(trace=trace, id=f"score:{run.get('id')}:{name}:{number}", rating=Rating(name=name, value=value))


def _trace_id(run: Json) -> object:
    """`dotted_order` starts with the root's time and id."""
    return run.get("trace_id") or (run.get("dotted_order") or "").partition(".")[0].partition("Z")[2] or run.get("id")
