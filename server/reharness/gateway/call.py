"""One request to one model, from its screening to its step in the trace."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import orjson

from reharness.core.messages import read_message
from reharness.core.trace import Step
from reharness.gateway.dialects.base import REMOTE_CONTENT, Dialect, Json
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.faults import BROKEN_OFF, OF_THE_REQUEST, Rejected, Unavailable
from reharness.gateway.prices import Price, TokenUsage
from reharness.gateway.provider import Provider
from reharness.sandbox.contract import CallRefused
from reharness_store.replay import Answer

MAX_REQUEST_BYTES = 32 << 20
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


@dataclass(frozen=True)
class Call:
    provider: Provider
    dialect: Dialect  # the one that goes upstream
    request: Json
    size: int  # in bytes, and no token is shorter than a byte
    fingerprint: str
    question: Step  # the step without its answer
    priced: bool  # false where the provider's own tools add to the bill

    @classmethod
    def prepare(cls, provider: Provider, dialect: Dialect, request: Json, allowed: list[str]) -> Self:
        """Raises CallRefused for a request that is malformed or asks for more than an answer."""
        try:
            request = dialect.screen(request, allowed)
            chat = dialect.to_chat(request)
            priced = not dialect.provider_tools(request)
            if dialect.path not in ("chat/completions", "embeddings") and not provider.speaks(dialect):
                if any(tool["type"] != "function" for tool in chat.get("tools", ())):
                    raise CallRefused(f"Only function tools can be translated for {provider.model.model}.")
                dialect, request = CHAT, CHAT.screen(chat, allowed)
            if not provider.speaks(dialect):
                dialect.screen_for_litellm(request, REMOTE_CONTENT in allowed)
            # Only the outer keys are sorted: the order of a schema's fields changes what a model writes.
            encoded = orjson.dumps(
                [provider.model.model, provider.endpoint.base, dialect.path, sorted(request.items())]
            )
            if len(encoded) > MAX_REQUEST_BYTES:
                raise CallRefused("The request is over the limit of 32 MiB.")
            question = _question(provider.model.model, chat)
        except MALFORMED as error:
            raise CallRefused(f"The request is malformed ({type(error).__name__}: {str(error)[:200]}).") from None
        return cls(provider, dialect, request, len(encoded), hashlib.sha256(encoded).hexdigest(), question, priced)

    @property
    def price(self) -> Price | None:
        return self.provider.price if self.priced else None

    def read(self, body: bytes) -> Json:
        """The reply, as fields of its step. A replay is priced anew, so old and new calls can be compared."""
        _raise_for_error(sent := orjson.loads(body))
        reply = self.dialect.as_chat(sent)
        usage = _usage(reply.get("usage") or {})
        fields: Json = {"input_tokens": usage.input, "output_tokens": usage.output} if usage else {}
        fields["cost"] = self.price.cost(usage) if self.price else None
        if self.question.kind == "embedding":
            return fields | {"output": f"{len(reply['data'])} vectors"}
        choice = reply["choices"][0]
        _raise_for_error(choice)
        if choice.get("finish_reason") in BROKEN_OFF:
            raise Unavailable("broke off its reply", maybe_billed=True)
        said = read_message(choice["message"], "assistant")
        truncated = choice.get("finish_reason") == "length"
        output = "".join(message.content for message in said) or choice["message"].get("refusal") or ""
        calls = [call for message in said for call in message.tool_calls]
        return fields | {"output": output, "tool_calls": calls, "truncated": truncated}

    def step(self, answer: Answer, replayed: bool) -> Step:
        return self.question.model_copy(
            update=self.read(answer.body) | {"seconds": answer.seconds, "replayed": replayed}
        )


def is_empty(fields: Json) -> bool:
    """Say whether a reply, as `Call.read` gives it, holds nothing and gives no reason. Outages can look like that."""
    return not (fields["output"] or fields["tool_calls"] or fields["truncated"])


def _raise_for_error(part: Json) -> None:
    """Raise an error that came with HTTP 200, as it does from a proxy that has already sent its status."""
    if error := part.get("error"):
        if OF_THE_REQUEST.search(message := str(error.get("message") if isinstance(error, dict) else error)):
            raise Rejected(message[:2000])
        raise Unavailable("sent an error in place of its reply", maybe_billed="message" in part or "choices" in part)


def _question(name: str, chat: Json) -> Step:
    if "messages" not in chat:
        return Step(kind="embedding", name=name, input=chat["input"])
    settings = {key: value for key, value in chat.items() if key not in ("messages", "tools")}
    messages = [each for message in chat["messages"] for each in read_message(message, "user")]
    return Step(kind="llm", name=name, messages=messages, tools=chat.get("tools", []), input=settings or None)


def _usage(usage: dict[str, Any]) -> TokenUsage | None:
    if not usage.get("prompt_tokens") and not usage.get("completion_tokens"):
        return None
    given = int(usage.get("prompt_tokens") or 0)
    # Some providers count reasoning in the total alone.
    written = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - given)
    details = usage.get("prompt_tokens_details") or {}
    for_an_hour = (details.get("cache_creation_token_details") or {}).get("ephemeral_1h_input_tokens")
    cache = (details.get("cached_tokens"), usage.get("cache_creation_input_tokens"), for_an_hour)
    return TokenUsage(given, written, *(int(tokens or 0) for tokens in cache))
