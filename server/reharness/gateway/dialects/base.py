"""What the gateway knows of a model API. Chat Completions is the common form that the others translate through."""

import re
from collections.abc import Iterable
from typing import Any, ClassVar

import orjson

from reharness.sandbox.contract import CallRefused

Json = dict[str, Any]

REMOTE_CONTENT = "remote_content"  # in `provider_tools`, lets a request name images and files by URL or id
INLINE = re.compile(r"data:[^:]*")  # litellm fetches anything that has a URL somewhere in it
# These concern delivery, billing or the provider's logs, never the answer.
DROPPED = frozenset(
    {"model", "stream", "stream_options", "store", "metadata", "user", "safety_identifier", "service_tier"}
    | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "encoding_format", "background"}
)


class Dialect:
    path: ClassVar[str]
    fields: ClassVar[frozenset[str]]  # all that may go upstream, so a request can never steer litellm
    limit_fields: ClassVar[tuple[str, ...]] = ("max_tokens",)

    def screen(self, request: Json, allowed: list[str]) -> Json:
        """The request as it may go upstream. Raises CallRefused if it asks for more than an answer."""
        request = {name: value for name, value in request.items() if value is not None and name not in DROPPED}
        if unknown := sorted(request.keys() - self.fields):
            raise CallRefused(f"The gateway does not pass on the parameter `{unknown[0][:80]}`. Leave it out.")
        for name in ("n", *self.limit_fields):
            if name in request and (type(request[name]) is not int or not 0 < request[name] < 1 << 24):
                raise CallRefused(f"`{name}` must be a positive whole number.")
        if not request.get("tools"):
            request.pop("tools", None)
        for tool in self.provider_tools(request):
            if not any(tool == name or tool.startswith(f"{name}_") for name in allowed):
                raise CallRefused(
                    f"The provider-side tool `{tool[:80]}` reaches outside the sandbox. The operator can allow it with "
                    "`provider_tools` under [executor] in harness.toml."
                )
        return self.screen_content(request, REMOTE_CONTENT in allowed)

    def screen_content(self, request: Json, remote: bool) -> Json:
        raise NotImplementedError

    def screen_for_litellm(self, request: Json, remote: bool) -> None:
        """Refuse what is harmless when forwarded, but which litellm would act on."""

    def provider_tools(self, request: Json) -> list[str]:
        return []

    def output_limit(self, request: Json) -> int | None:
        return max((request[name] for name in self.limit_fields if name in request), default=None)

    def with_output_limit(self, request: Json, tokens: int) -> Json:
        names = [name for name in self.limit_fields if name in request] or self.limit_fields[:1]
        return request | dict.fromkeys(names, tokens)

    def answers(self, request: Json) -> int:
        """How many outputs the request can be billed for."""
        return int(request.get("n", 1))

    def to_chat(self, request: Json) -> Json:
        return request

    def as_chat(self, reply: Json) -> Json:
        return reply

    def from_chat(self, reply: Json, name: str) -> Json:
        """`name` is unique to the call and the same in a replay, so later requests that quote it replay too."""
        return reply

    def finish(self, request: Json, reply: Json) -> Json:
        """The reply as the agent gets it. `request` is the agent's own."""
        return reply

    def stream(self, request: Json, reply: Json) -> bytes:
        """The whole reply as server-sent events."""
        return b""


def require_inline(reference: object, remote: bool) -> None:
    if not remote and not (isinstance(reference, str) and INLINE.fullmatch(reference)):
        raise CallRefused(
            "A request may not name an image or a file by URL or id. Send its bytes, or have the operator add "
            f'"{REMOTE_CONTENT}" to `provider_tools` under [executor] in harness.toml.'
        )


def unknown_part(kind: object) -> CallRefused:
    return CallRefused(f"The gateway does not pass on content of the type `{str(kind)[:80]}`.")


def text_of(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part["text"] if "text" in part else part.get("refusal", f"[{part['type']}]") for part in content)


def text_or_parts(parts: list[Json]) -> str | list[Json]:
    """Chat content. Text alone becomes a string, which every compatible server takes."""
    return text_of(parts) if all(part["type"] == "text" for part in parts) else parts


def picked(source: Json, *names: str) -> Json:
    return {name: source[name] for name in names if source.get(name) is not None}


def named_events(events: Iterable[Json]) -> bytes:
    return b"".join(b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event)) for event in events)
