"""The `replay_step` operation."""

from dataclasses import dataclass
from typing import Annotated, Any

from anyio import to_thread
from pydantic import BaseModel, ConfigDict, Field

from reharness.app import App
from reharness.core.harness import Harness
from reharness.core.manifest import Executor, Model
from reharness.core.text import answer_in, clip, results_of, text_of
from reharness.core.trace import Message, Step
from reharness.diagnosis.visibility import UNTRUSTED, TraceId, open_trace
from reharness.errors import ReharnessError
from reharness.harnesses.registry import sync_harness
from reharness.traces.evidence import Flow
from reharness.traces.masking import mask_trace, preview

MAX_RESTORED = 40_000  # characters
SETTINGS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "stop", "seed", "response_format")
REASONING = ("reasoning_effort", "verbosity", "thinking", "reasoning", "enable_thinking", "chat_template_kwargs")


class MessageEdit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    message: int = Field(ge=1, description="Its number in get_trace")
    old: str = Field(max_length=50_000, description="Text that occurs once in it, or empty to add at the start")
    new: str = Field(max_length=50_000)


class ReplayedAnswer(BaseModel):
    model: str
    text: str
    matches_expected: bool | None = Field(description="Word for word; the harness's scorer is not run")
    truncated: bool
    tokens: int
    cost: float | None


class Replay(BaseModel):
    notice: str = UNTRUSTED
    trace: str
    step: int
    old: ReplayedAnswer
    new: ReplayedAnswer
    expected: str
    restored: str
    notes: list[str]


@dataclass
class _Plan:
    harness: Harness
    flow: Flow
    index: int
    messages: list[Message]
    restored: str
    notes: list[str]


async def replay_step(
    app: App,
    trace: TraceId,
    step: Annotated[int | None, Field(description="A model call in get_trace. The final one by default", ge=1)] = None,
    restore_evidence: Annotated[bool, Field(description="Put back what was fetched but not passed on")] = False,
    edits: Annotated[list[MessageEdit] | None, Field(description="Changes to the messages", max_length=20)] = None,
    model: Annotated[str | None, Field(description="A model that the operator listed", max_length=200)] = None,
) -> Replay:
    """Run one recorded model call again with a change, and get the new answer beside the old.

    To learn whether the harness or the model is at fault, call it twice: once with `restore_evidence`, and once
    with a bigger `model` and nothing else. `edits` tries another prompt. Each use is one model call out of the
    daily budget; no agent code or tool runs. One reply is a hint, not a measurement: next, call propose_revision
    and run_evaluation.
    """
    from reharness.gateway.gateway import open_gateway

    plan = await to_thread.run_sync(_plan, app, trace, step, restore_evidence, edits or [])
    old = plan.flow.trace.steps[plan.index]
    chosen = _choose(plan.harness.manifest.executor, model, old.name)
    async with open_gateway(app, plan.harness, None) as gateway:
        messages, options = [_as_chat(message) for message in plan.messages], _options(old, chosen)
        new = await gateway.complete(chosen, messages, quotable=True, **options)
    return Replay(
        trace=trace,
        step=plan.index + 1,
        old=_answer(old, plan.flow),
        new=_answer(new, plan.flow),
        expected=clip(text_of(answer_in(plan.flow.trace.expected)), 300),
        restored=clip(plan.restored, 1500),
        notes=plan.notes,
    )


def _plan(app: App, trace_id: str, step: int | None, restore: bool, edits: list[MessageEdit]) -> _Plan:
    entry, real = open_trace(app, trace_id, "evaluate")
    # The model gets the masked text too, or an edit could ask it to spell a secret out.
    flow = Flow(mask_trace(real))
    index = flow.final if step is None else step - 1
    if index is None or index not in flow.calls:
        raise ReharnessError("That is not a model call. Call get_trace, and choose a step of kind `llm`.")
    messages = [message.model_copy() for message in flow.trace.steps[index].messages]
    if not flow.was_recorded(index):
        raise ReharnessError("This call's messages were not recorded in full. Check content capture and its limits.")
    notes = [] if messages == real.steps[index].messages else ["The model was given the masked text, as you see it."]
    for number, edit in enumerate(edits, 1):
        if edit.message > len(messages):
            raise ReharnessError(f"Edit {number}: this call has {len(messages)} messages. Read them with get_trace.")
        target = messages[edit.message - 1]
        if edit.old and (count := target.content.count(edit.old)) != 1:
            raise ReharnessError(f"Edit {number}: `old` occurs {count} times, not once. Read the step with get_trace.")
        target.content = target.content.replace(edit.old, edit.new, 1)
    restored = _lost_text(flow, index) if restore else ""
    if len(restored) > MAX_RESTORED:
        notes.append(f"Only the first {MAX_RESTORED} of {len(restored)} characters were restored.")
    if restored:
        target = next((message for message in reversed(messages) if message.role == "user"), messages[-1])
        target.content = f"{restored[:MAX_RESTORED]}\n\n{target.content}"
    return _Plan(sync_harness(app, entry.harness, "evaluate"), flow, index, messages, restored, notes)


def _lost_text(flow: Flow, index: int) -> str:
    """Return the case's evidence that was fetched and lost, or where there is none, all the dropped text."""
    lost = [t for t in flow.trails if t.last_held is not None and t.last_held < index and not t.reached]
    texts = [trail.text if flow.trace.evidence else flow.source_of(trail) for trail in lost]
    if restored := "\n".join(texts or [text for _, text in flow.dropped(index)]):
        return restored
    raise ReharnessError(
        "The trace records nothing fetched that this call lacked, so nothing can be restored. Try `edits` or `model`."
    )


def _choose(executor: Executor, wanted: str | None, recorded: str) -> Model:
    listed = {model.model: model for model in (*executor.alternatives, *executor.routes.values(), executor)}
    if wanted is None:
        same = (model for name, model in listed.items() if recorded in (name, name.partition("/")[2]))
        return executor.routes.get(recorded) or next(same, executor)
    if wanted not in listed:
        raise ReharnessError(
            f"The operator has listed only: {', '.join(listed)}. Choose one, or ask for more to be added to "
            "`alternatives` under [executor] in harness.toml."
        )
    return listed[wanted]


def _as_chat(message: Message) -> dict[str, Any]:
    chat: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        chat["tool_calls"] = [
            {"id": call.id or "call", "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.role == "tool":
        chat["tool_call_id"] = message.tool_call_id or "call"
    return chat


def _options(step: Step, model: Model) -> dict[str, Any]:
    """Keep the recorded settings. Of those for reasoning, only the effort means the same to another model."""
    reasoning = REASONING if step.name in (model.model, model.model.partition("/")[2]) else REASONING[:1]
    recorded = step.input if isinstance(step.input, dict) else {}
    tools = [tool for tool in step.tools if isinstance(tool, dict) and tool.get("type") == "function"]
    options = {name: recorded.get(name) for name in (*SETTINGS, *reasoning, *(["tool_choice"] if tools else []))}
    return {name: value for name, value in (options | {"tools": tools or None}).items() if value is not None}


def _answer(step: Step, flow: Flow) -> ReplayedAnswer:
    text = "\n".join(results_of(step))
    return ReplayedAnswer(
        model=clip(step.name, 200),
        text=preview(text, 3500),
        matches_expected=any(answer.line == flow.text(text).line for answer in flow.answers) if flow.answers else None,
        truncated=step.truncated,
        tokens=step.input_tokens + step.output_tokens,
        cost=step.cost,
    )
