"""What the gateway knows of a model API. Chat Completions is the common form that the others translate through."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import orjson

from reharness.gateway.dialects.screening import REMOTE_CONTENT, is_restricted, letters_of, refused_parameter
from reharness.sandbox.contract import CallRefused

Json = dict[str, Any]

# The manifest names the model, a reply arrives whole, and no hidden case may be stored with the provider.
UNSENT = frozenset(
    {"model", "stream", "stream_options", "encoding_format", "store", "metadata", "background", "background_options"}
)
# These are sent but change no answer. They often hold a new id each time, so replay overlooks them.
LABELS = frozenset({"user", "safety_identifier", "prompt_cache_key", "labels"})


class Dialect:
    """Screens one API's requests, and converts its requests and replies from and to the common form."""

    path: ClassVar[str]
    fields: ClassVar[frozenset[str]]  # those that are known to be harmless, once their content is screened
    limit_fields: ClassVar[tuple[str, ...]] = ("max_tokens",)
    embeds: ClassVar[bool] = False  # then its common form is OpenAI's embeddings
    stream_type: ClassVar[str] = "text/event-stream"

    def screen(self, request: Json, allowed: Sequence[str]) -> Json:
        """Return the request as it may go upstream. Raise CallRefused if it asks for more than an answer."""
        request = {name: value for name, value in request.items() if value is not None and name not in UNSENT}
        for name in self.restricted(request):
            if name not in allowed:
                raise refused_parameter(name, "may reach outside the sandbox, or change the model or the bill")
        for count in (self.output_limit(request), self.answers(request)):
            if count is not None and not self.embeds and (type(count) is not int or not 0 < count < 1 << 24):
                raise CallRefused("The limit on tokens and the number of answers must be positive whole numbers.")
        for tool in self.provider_tools(request):
            if not any(tool == name or tool.startswith(f"{name}_") for name in allowed):
                raise CallRefused(
                    f"The provider-side tool `{tool[:80]}` reaches outside the sandbox. The operator can allow it with "
                    "`provider_tools` under [executor] in harness.toml."
                )
        return self.screen_content(request, REMOTE_CONTENT in allowed)

    def restricted(self, request: Json) -> list[str]:
        """Name the settings that only the operator can allow."""
        unknown = request.keys() - self.fields - LABELS
        # Some servers ignore a name's case, so another spelling of a known setting would pass unscreened.
        known = {letters_of(name) for name in self.fields | UNSENT} if unknown else ()
        return [name for name in unknown if letters_of(name) in known or is_restricted(name, request[name])]

    def screen_content(self, request: Json, remote: bool) -> Json:
        return request

    def screen_for_litellm(self, request: Json, allowed: Sequence[str]) -> Json:
        """Keep only what is known: litellm takes its own settings among a request's, and acts on them here."""
        request = {name: value for name, value in request.items() if name in allowed or not _is_hint(name)}
        if unknown := sorted(request.keys() - self.fields - set(allowed)):
            raise refused_parameter(unknown[0], "cannot be translated for this model")
        return request

    def provider_tools(self, request: Json) -> list[str]:
        return []

    def output_limit(self, request: Json) -> int | None:
        return max((request[name] for name in self.limit_fields if name in request), default=None)

    def with_output_limit(self, request: Json, tokens: int) -> Json:
        names = [name for name in self.limit_fields if name in request] or self.limit_fields[:1]
        return request | dict.fromkeys(names, tokens)

    def answers(self, request: Json) -> int:
        """Count the outputs that the request can be billed for."""
        count: int = request.get("n", 1)
        return count

    def for_upstream(self, request: Json, model: str, seals_reasoning: bool) -> Json:
        """Return the body to forward. A model that `seals_reasoning` hands it out encrypted, and only if asked."""
        return {"model": model, **request}

    def to_chat(self, request: Json) -> Json:
        return request

    def as_chat(self, reply: Json) -> Json:
        return reply

    def from_chat(self, reply: Json, name: str) -> Json:
        """Convert a reply. `name` is unique to the call and the same in a replay, so what quotes it replays too."""
        return reply

    def finish(self, request: Json, reply: Json) -> Json:
        """Return the reply as the agent gets it. `request` is the agent's own."""
        return reply

    def streams(self, request: Json) -> bool:
        return bool(request.get("stream"))

    def stream(self, request: Json, reply: Json) -> bytes:
        """Write the whole reply as a stream's events."""
        return b""

    def error(self, status: int, message: str, code: object) -> Json:
        """Write an error in a form that OpenAI's and Anthropic's SDKs both read."""
        error = {"type": "invalid_request_error", "message": message, "code": code, "param": None}
        return {"type": "error", "error": error}


def _is_hint(name: str) -> bool:
    return name in LABELS or name.startswith("prompt_cache_") or name == "service_tier"


def text_of(content: Any) -> str:
    """Join the text of some content, without the model's thinking."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = (part for part in content if part["type"] != "thinking")
    return "\n".join(part["text"] if "text" in part else part.get("refusal", f"[{part['type']}]") for part in parts)


def text_or_parts(parts: list[Json]) -> str | list[Json]:
    """Make Chat content. Text alone becomes a string, which every compatible server takes."""
    return text_of(parts) if all(part["type"] == "text" for part in parts) else parts


def arguments_of(call: Json) -> Json:
    """Parse a Chat tool call's arguments, for a dialect that has no way to carry any but an object."""
    try:
        return {**orjson.loads(call["function"]["arguments"])}
    except (LookupError, TypeError, ValueError):
        return {}


def picked(source: Json, *names: str) -> Json:
    return {name: source[name] for name in names if source.get(name) is not None}


def named_events(events: Iterable[Json]) -> bytes:
    return b"".join(b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event)) for event in events)


def tool_call(id: str, name: str, arguments: Any) -> Json:
    """Make a Chat tool call from arguments that are an object."""
    return {"id": id, "type": "function", "function": {"name": name, "arguments": orjson.dumps(arguments).decode()}}


def media_part(url: str, is_image: bool) -> Json:
    """Make the Chat content for an image or a document."""
    if is_image:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url, "filename": "document"}}


def schema_format(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}


def chat_reply(message: Json, finish_reason: str, given: Any, written: Any, details: Json | None = None) -> Json:
    """Make a Chat reply with one choice. `details` split the tokens that the model was `given`."""
    usage = {"prompt_tokens": given, "completion_tokens": written, "prompt_tokens_details": details}
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def tokens_of(reply: Json) -> tuple[int, int]:
    """Read how many tokens a Chat reply was given, and how many it wrote."""
    usage = reply.get("usage") or {}
    return usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
