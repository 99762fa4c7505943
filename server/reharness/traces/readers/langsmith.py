"""Reads LangSmith's runs and their feedback."""

from collections.abc import Iterator

from reharness.core.text import text_of
from reharness.traces.readers.base import Format, Record
from reharness.traces.readers.steps import completed, model_call, work_step
from reharness.traces.readers.usage import tokens_in
from reharness.traces.readers.values import Json, amount, attempt, first, identifier, moment, parsed
from reharness.traces.revisions import named_revision
from reharness.traces.spans import Rating, Span

_OBJECTS = ("inputs", "outputs", "extra", "feedback_stats")


def _read(value: Json) -> Iterator[Record]:
    for top in [value] if "run_type" in value else _runs_of_batch(value):
        # A bulk export holds objects as JSON text.
        decoded = {key: None if top[key] == "null" else parsed(top[key]) for key in top.keys() & _OBJECTS}
        for run in _with_children(top | decoded):
            yield attempt(f"run {run.get('id')!a:.40}", _read_run, run)
            if run.get("feedback_stats"):
                yield from _read_feedback(run)


def _runs_of_batch(batch: Json) -> list[Json]:
    """Merge an ingest batch, which posts a run as it starts and patches it as it ends."""
    runs: dict[str, Json] = {}
    for run in [*(batch.get("post") or []), *(batch.get("patch") or [])]:
        runs[run["id"]] = runs.get(run["id"], {}) | {key: value for key, value in run.items() if value is not None}
    return list(runs.values())


def _with_children(run: Json) -> Iterator[Json]:
    yield run
    for child in run.get("child_runs") or []:
        yield from _with_children({"trace_id": _trace_id(run), "parent_run_id": run.get("id")} | child)


def _read_run(run: Json) -> Span:
    kind, inputs, outputs = run["run_type"], run.get("inputs"), run.get("outputs")
    extra = run.get("extra") or {}
    metadata = extra.get("metadata") or {}
    step = work_step(kind, run.get("name"), inputs, outputs)
    if kind == "llm":
        name = metadata.get("ls_model_name") or (inputs or {}).get("model") or run.get("name")
        step = model_call(name, inputs, outputs, settings=extra.get("invocation_params"))
    # A chain or a tool carries the sum of the calls under it.
    if step and kind in ("llm", "embedding"):
        own = tokens_in({key: run.get(key) for key in ("prompt_tokens", "completion_tokens", "total_tokens")})
        counts = own, (step.input_tokens, step.output_tokens), tokens_in(metadata.get("usage_metadata"))
        step.input_tokens, step.output_tokens = next(filter(any, counts), own)
        step.cost = amount(run.get("total_cost"))
    start = moment(run.get("start_time"))
    span = Span(
        trace=identifier(_trace_id(run), "`trace_id`"),
        id=identifier(run.get("id"), "`id`"),
        parent=run.get("parent_run_id") or None,
        start=start,
        end=moment(run.get("end_time")) or start,
        step=step,
        error=text_of(run.get("error")) or ("failed" if run.get("status") == "error" else None),
        conversation=text_of(first(metadata, "thread_id", "session_id", "conversation_id")) or None,
        revision=named_revision(metadata),
    )
    is_internal = "langsmith:hidden" in (run.get("tags") or ())
    return completed(span, "internal" if is_internal else kind, run.get("name"), inputs, outputs)


def _read_feedback(run: Json) -> Iterator[Span]:
    """Yield each key of a run's `feedback_stats` with its mean, or else with each of its labels."""
    trace = identifier(_trace_id(run), "`trace_id`")
    for name, stats in run["feedback_stats"].items():
        mean = amount(stats.get("avg"))
        for number, value in enumerate(stats.get("values") or [] if mean is None else [mean]):
            yield Span(trace=trace, id=f"score:{run.get('id')}:{name}:{number}", rating=Rating(name=name, value=value))


def _trace_id(run: Json) -> object:
    """Find the trace's id, with which `dotted_order` starts after a time."""
    return run.get("trace_id") or (run.get("dotted_order") or "").partition(".")[0].partition("Z")[2] or run.get("id")


FORMAT = Format("LangSmith", lambda value: bool(value.keys() & {"run_type", "post", "patch"}), _read)
