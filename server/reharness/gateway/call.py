"""One request to one model, from its screening to its step in the trace."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import orjson

from reharness.core.messages import read_message
from reharness.core.trace import Step
from reharness.gateway.dialects.base import LABELS, Dialect, Json
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.dialects.embeddings import EMBEDDINGS
from reharness.gateway.endpoint import Version
from reharness.gateway.faults import BROKEN_OFF, OF_THE_REQUEST, BadRequest, Unavailable
from reharness.gateway.prices import Price, TokenUsage
from reharness.gateway.provider import Provider
from reharness.sandbox.contract import CallRefused
from reharness_store.replay import Answer

MAX_REQUEST_BYTES = 32 << 20
MAX_TOKENS = 10**8
MALFORMED = (ArithmeticError, LookupError, TypeError, AttributeError, ValueError, RecursionError)


@dataclass(frozen=True)
class Call:
    """A screened request, in the form in which it goes to its model."""

    provider: Provider
    dialect: Dialect  # the one that goes upstream
    request: Json
    version: Version | None  # None where it goes through litellm
    size: int  # in bytes, and no token is shorter than a byte
    fingerprint: str
    question: Step  # the step without its answer
    priced: bool  # false where the provider's own tools, or a setting, change the bill

    @classmethod
    def prepare(
        cls, provider: Provider, dialect: Dialect, request: Json, allowed: list[str], version: Version | None = None
    ) -> Self:
        """Screen a request, or raise CallRefused. Only one from an agent's SDK has a `version`, and may go as it is."""
        model = provider.model
        try:
            request = dialect.screen(request, allowed)
            chat = dialect.to_chat(request)
            has_own_price = model.input_price is not None and model.output_price is not None
            priced = not dialect.provider_tools(request) and (has_own_price or not dialect.restricted(request))
            if version is None or not provider.speaks(dialect):
                dialect, request, version = _translated(provider, dialect, chat, allowed)
            # Only the outer keys are sorted: the order of a schema's fields changes what a model writes.
            settings = sorted(item for item in request.items() if item[0] not in LABELS)
            identity = [model.model, provider.endpoint.base, dialect.path, settings]
            encoded = orjson.dumps([*identity, sorted(version.items())] if version else identity)
            if len(encoded) > MAX_REQUEST_BYTES:
                raise CallRefused("The request is over the limit of 32 MiB.")
            question = _question(model.model, chat)
        except MALFORMED as error:
            raise CallRefused(f"The request is malformed ({type(error).__name__}: {str(error)[:200]}).") from None
        fingerprint = hashlib.sha256(encoded).hexdigest()
        return cls(provider, dialect, request, version, len(encoded), fingerprint, question, priced)

    async def send(self, limit: int | None) -> tuple[bytes, float]:
        """Make one attempt, with our `limit` on its output if there is one."""
        request = self.request
        if limit and self.dialect is CHAT and not CHAT.output_limit(request):
            request = request | {self.provider.endpoint.limit_field: limit}
        elif limit:
            request = self.dialect.with_output_limit(request, limit)
        return await self.provider.send(self.dialect, request, self.version)

    @property
    def price(self) -> Price | None:
        return self.provider.price if self.priced else None

    def read(self, body: bytes, is_new: bool = False) -> Json:
        """Read a reply into fields of its step. A replay is priced anew, so old and new calls can be compared."""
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
        if choice.get("finish_reason"):
            self.provider.gives_finish_reasons = True
        elif is_new and self.provider.gives_finish_reasons and not calls:  # some servers never give one
            raise Unavailable("broke off its reply", maybe_billed=True)
        filtered = choice.get("finish_reason") == "content_filter" or bool(choice["message"].get("refusal"))
        return fields | {"output": output, "tool_calls": calls, "truncated": truncated, "filtered": filtered}

    def step(self, answer: Answer, replayed: bool) -> Step:
        return self.question.model_copy(
            update=self.read(answer.body) | {"seconds": answer.seconds, "replayed": replayed}
        )


def _translated(
    provider: Provider, dialect: Dialect, chat: Json, allowed: list[str]
) -> tuple[Dialect, Json, Version | None]:
    """Send a request in the common form: straight to a server that speaks it, or else through litellm."""
    common = EMBEDDINGS if dialect.embeds else CHAT
    if dialect is not common:
        if any(tool["type"] != "function" for tool in chat.get("tools", ())):
            raise CallRefused(f"Only function tools can be translated for {provider.model.model}.")
        chat = common.screen(chat, allowed)
        if provider.speaks(common):
            chat.pop("thinking", None)  # Anthropic's, which only litellm converts
    if common is CHAT:
        chat = provider.endpoint.fit(chat)
    if provider.speaks(common) and not (common is CHAT and provider.endpoint.needs_responses(chat)):
        return common, chat, {}
    return common, common.screen_for_litellm(chat, allowed), None


def is_empty(fields: Json) -> bool:
    """Say whether a reply, as `Call.read` gives it, holds nothing and gives no reason. Outages can look like that."""
    return not (fields["output"] or fields["tool_calls"] or fields["truncated"])


def _raise_for_error(part: Json) -> None:
    """Raise an error that came with HTTP 200, as it does from a proxy that has already sent its status."""
    if error := part.get("error"):
        if OF_THE_REQUEST.search(message := str(error.get("message") if isinstance(error, dict) else error)):
            raise BadRequest(message[:2000])
        raise Unavailable("sent an error in place of its reply", maybe_billed="message" in part or "choices" in part)


def _question(name: str, chat: Json) -> Step:
    if "messages" not in chat:
        return Step(kind="embedding", name=name, input=chat["input"])
    settings = {key: value for key, value in chat.items() if key not in ("messages", "tools") and key not in LABELS}
    messages = [each for message in chat["messages"] for each in read_message(message, "user")]
    return Step(kind="llm", name=name, messages=messages, tools=chat.get("tools", []), input=settings or None)


def _usage(usage: dict[str, Any]) -> TokenUsage | None:
    """Read the counts of tokens. Absent or absurd ones leave the cost unknown."""
    given = int(usage.get("prompt_tokens") or 0)
    # Some providers count reasoning in the total alone.
    written = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - given)
    details = usage.get("prompt_tokens_details") or {}
    anthropics, openais = (details.get(f"cache_{name}_details") or {} for name in ("creation_token", "write_tokens"))
    cache = (
        details.get("cached_tokens"),
        details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"),
        anthropics.get("ephemeral_1h_input_tokens") or openais.get("ttl_12h_tokens"),
    )
    counts = [given, written, *(int(tokens or 0) for tokens in cache)]
    return TokenUsage(*counts) if (given or written) and 0 <= min(counts) <= max(counts) < MAX_TOKENS else None
