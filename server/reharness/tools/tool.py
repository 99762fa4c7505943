"""Turns an operation into an MCP tool."""

import inspect
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any

from anyio import to_thread
from mcp.types import Tool, ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from reharness.app import App
from reharness.core.arguments import RunId
from reharness.core.validation import describe
from reharness.errors import ReharnessError
from reharness.evaluation.runs.models import RunView
from reharness.evaluation.runs.worker import Worker
from reharness.tools.schemas import flat_schema

MAX_ARGUMENT_CHARACTERS = 2_000_000
MAX_DEPTH = 50

# Claude Desktop drops a call after about 60 s.
WaitSeconds = Annotated[float, Field(ge=0, le=45, description="How long to wait for the run before answering.")]
A_RUN = {
    "type": "object",
    "description": "A run, with all the fields that `get_run` returns.",
    "properties": {"run": {"type": "string"}, "status": {"type": "string"}},
    "required": ["run", "status"],
}


class OperationTool:
    """Offers an operation as a tool, with its parameters after `app`. One that returns a `RunId` gives the run."""

    def __init__(self, operation: Callable[..., Any], annotations: ToolAnnotations) -> None:
        self.name = operation.__name__
        self._operation = operation
        self._annotations = annotations
        self._signature = inspect.signature(operation, eval_str=True)
        self._returns_run = self._signature.return_annotation is RunId

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        _app, *parameters = self._signature.parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        if self._returns_run:
            fields["wait_seconds"] = (WaitSeconds, 30)
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def definition(self) -> Tool:
        paragraphs = (inspect.getdoc(self._operation) or "").split("\n\n")
        return Tool(
            name=self.name,
            title=self.name.replace("_", " ").capitalize(),
            description="\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs),
            input_schema=flat_schema(self._arguments, "validation"),
            output_schema=self._output_schema(),
            annotations=self._annotations,
        )

    def _output_schema(self) -> dict[str, Any]:
        if not self._returns_run:
            return flat_schema(self._signature.return_annotation, "serialization")
        # Six tools return a run, and each copy of its schema would cost every client 700 tokens.
        return flat_schema(RunView, "serialization") if self.name == "get_run" else A_RUN

    async def call(
        self, app: App, worker: Worker, arguments: dict[str, Any], report: Callable[[RunView], Awaitable[None]]
    ) -> BaseModel:
        result = await self.start(app, arguments)
        if isinstance(result, BaseModel):
            return result
        return await worker.follow(app, result, dict(self._parse(arguments))["wait_seconds"], report)

    async def start(self, app: App, arguments: dict[str, Any]) -> BaseModel | RunId:
        """Call the operation, and wait for no run that it starts."""
        values = {name: value for name, value in self._parse(arguments) if name != "wait_seconds"}
        call = partial(self._operation, app, **values)
        result: BaseModel | RunId = await (call() if inspect.iscoroutinefunction(call) else to_thread.run_sync(call))
        return result

    def _is_left_out(self, name: str, value: Any) -> bool:
        """Tell whether an optional argument is null or "", which some models send for those they do not need."""
        if (field := self._arguments.model_fields.get(name)) is None or field.is_required():
            return False
        return value is None or (
            value == "" and self.definition.input_schema["properties"][name].get("type") == "string"
        )

    def _parse(self, arguments: dict[str, Any]) -> BaseModel:
        properties = self.definition.input_schema["properties"]
        arguments = {name: value for name, value in arguments.items() if not self._is_left_out(name, value)}
        for name, value in arguments.items():
            # Some clients send a list as JSON text.
            if isinstance(value, str) and properties.get(name, {}).get("type") in ("array", "object"):
                with suppress(ValueError, RecursionError):
                    arguments[name] = json.loads(value)
        _require_plain_json(arguments)
        try:
            return self._arguments.model_validate(arguments)
        except ValidationError as error:
            faults = describe(error, "unknown argument")
            raise ReharnessError(f"{faults}. Call `{self.name}` again; it takes {', '.join(properties)}.") from None


def _require_plain_json(arguments: dict[str, Any]) -> None:
    level: list[Any] = [arguments]
    for _ in range(MAX_DEPTH):
        level = [v for x in level if isinstance(x, dict | list) for v in (x.values() if isinstance(x, dict) else x)]
    if level:
        raise ReharnessError(f"The arguments are nested over {MAX_DEPTH} deep. Send something flatter.")
    try:
        text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        text.encode()
    except ValueError:
        raise ReharnessError("The arguments hold NaN, an infinity or a lone surrogate. Send plain JSON.") from None
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        raise ReharnessError(f"The arguments are over {MAX_ARGUMENT_CHARACTERS:,} characters. Send less at a time.")
