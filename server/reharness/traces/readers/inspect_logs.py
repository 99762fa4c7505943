"""Reads Inspect's evaluation logs. Each sample is a trace, with its target and its score."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reharness.core.hashing import digest
from reharness.core.messages import read_message
from reharness.core.text import text_of
from reharness.core.trace import Step
from reharness.errors import ReharnessError
from reharness.traces.ingest import Transcript
from reharness.traces.readers.base import Format, Record, Unused
from reharness.traces.readers.dialogue import Dialogue
from reharness.traces.readers.steps import offered_tools
from reharness.traces.readers.usage import tokens_in
from reharness.traces.readers.values import Json, amount, attempt, first, moment

_GRADES = {"c": 1.0, "yes": 1.0, "true": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "no": 0.0, "false": 0.0}
_ATTACHMENT = "attachment://"


def read_archive(path: Path) -> Iterator[tuple[str, Any, int]]:
    """Yield an `.eval` file as JSON logs of one sample each, after their place and with their size."""
    try:
        from inspect_ai.log import read_eval_log, read_eval_log_samples
    except ImportError:
        raise ReharnessError(
            f"{path} is an Inspect log, which needs the extra `reharness[inspect]`. Install it, or import what "
            "`inspect log dump` prints."
        ) from None
    path.stat()
    try:
        log = read_eval_log(path.resolve(), header_only=True, format="eval")
        header = {"eval": log.eval.model_dump(mode="json", include={"task", "run_id", "task_id", "model", "created"})}
        if log.eval.dataset.sample_ids is None:  # an early log, which cannot be read sample by sample
            samples = iter(read_eval_log(path.resolve(), format="eval").samples or [])
        else:
            samples = read_eval_log_samples(str(path.resolve()), all_samples_required=False, format="eval")
        for sample in samples:
            fields = sample.model_dump(mode="json", exclude_none=True)
            yield f"sample {sample.id!a:.40}", header | {"samples": [fields]}, len(str(fields["messages"]))
    except Exception as error:  # it raises those of zipfile, zstandard and pydantic, among others
        raise ReharnessError(f"Cannot read {path} as an Inspect log: {error!a:.200}") from None


def _read(log: Json) -> Iterator[Record]:
    for number, sample in enumerate(log.get("samples") or [], 1):
        yield attempt(f"sample {number}", _read_sample, log["eval"], sample)
        if isinstance(sample, dict) and sample.get("scores") and _score(sample["scores"]) is None:
            yield Unused("Inspect scores that are neither a grade nor a number from 0 to 1")
    if not log.get("samples"):
        yield Unused("Inspect logs with no sample")


def _read_sample(run: Json, sample: Json) -> Transcript:
    """Read the sample's messages. Its events add counts and tools, and also hold the graders' calls."""
    attachments = sample.get("attachments") or {}
    events = [e for e in sample.get("events") or [] if e.get("event") == "model" and e["output"].get("choices")]
    by_reply = {event["output"]["choices"][0]["message"].get("id"): event for event in events}
    in_order, dialogue = iter(events), Dialogue()
    for written in sample["messages"]:
        error = text_of((written.get("error") or {}).get("message")) or None
        content = _resolved(written.get("content"), attachments) or error or ""
        for message in read_message(written | {"content": content}, "user"):
            if message.role == "tool":
                dialogue.result(message, error, text_of(written.get("function")))
            elif message.role == "assistant" and written.get("source") != "input":
                step = dialogue.reply(message, text_of(written.get("model") or run.get("model")))
                if event := by_reply.get(written["id"]) if written.get("id") else next(in_order, None):
                    _add_details(step, event)
            elif message.role == "user" and not dialogue.trace.steps:
                dialogue.context(message)
                dialogue.trace.input = message.content  # earlier ones are worked examples
            else:
                (dialogue.ask if message.role == "user" else dialogue.context)(message)
    trace = dialogue.trace
    if not events and trace.steps and trace.steps[-1].kind == "llm" and (sample.get("output") or {}).get("choices"):
        _add_details(trace.steps[-1], sample)  # early logs count only the last call
    if isinstance(sample.get("input"), str) and not sample.get("choices"):
        trace.input = _resolved(sample["input"], attachments)  # without the solver's template
    trace.output = _resolved((sample.get("output") or {}).get("completion"), attachments) or trace.output
    trace.expected, trace.score = sample.get("target") or None, _score(sample.get("scores") or {})
    trace.error = text_of((sample.get("error") or {}).get("message")) or None
    trace.timed_out = (sample.get("limit") or {}).get("type") in ("time", "working") and not trace.score
    name = digest(["inspect", run.get("run_id"), run.get("task_id"), sample["id"], sample.get("epoch")])
    return Transcript(name, trace, time=moment(first(run | sample, "started_at", "created")))


def _add_details(step: Step, event: Json) -> None:
    output = event["output"]
    step.tools = offered_tools(event.get("tools"))
    step.input_tokens, step.output_tokens = tokens_in(output.get("usage"))
    step.cost = amount((output.get("usage") or {}).get("total_cost"))
    step.truncated = output["choices"][0].get("stop_reason") in ("max_tokens", "model_length", "length")


def _resolved(content: Any, attachments: Json) -> Any:
    if isinstance(content, list):
        return [part | {"text": _resolved(part["text"], attachments)} if "text" in part else part for part in content]
    is_link = isinstance(content, str) and content.startswith(_ATTACHMENT)
    return attachments.get(content.removeprefix(_ATTACHMENT), content) if is_link else content


def _score(scores: Json) -> float | None:
    """Take the lowest of the scorers' verdicts. One that gives several values or a measurement gives no verdict."""
    verdicts = []
    for score in scores.values():
        value = score["value"]
        value = _GRADES.get(value.lower()) if isinstance(value, str) else value
        if isinstance(value, int | float) and 0 <= value <= 1:
            verdicts.append(float(value))
    return min(verdicts, default=None)


FORMAT = Format("Inspect", lambda value: isinstance(value.get("eval"), dict) and "task" in value["eval"], _read)
