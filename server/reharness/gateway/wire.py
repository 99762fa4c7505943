"""Reads the HTTP request of an agent's SDK, and writes the reply in the same dialect."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

import orjson

from reharness.core.hashing import digest
from reharness.gateway.call import MALFORMED, MAX_REQUEST_BYTES, Call
from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.dialects.embeddings import EMBEDDINGS
from reharness.gateway.dialects.gemini import GEMINI, GEMINI_BATCH_EMBEDDINGS, GEMINI_EMBEDDINGS
from reharness.gateway.dialects.messages import MESSAGES
from reharness.gateway.dialects.ollama import OLLAMA_CHAT, OLLAMA_EMBED, OLLAMA_EMBEDDING, OLLAMA_GENERATE
from reharness.gateway.dialects.responses import Responses
from reharness.gateway.endpoint import Version
from reharness.gateway.faults import BadRequest
from reharness.sandbox.contract import VERSION_HEADERS, CallRefused, Reply

VERSION_PARAMETERS = (*VERSION_HEADERS, "api-version", "beta")
VERSION_VALUE = re.compile(r"[\w.,= -]{1,2000}", re.ASCII)
GEMINI_PATH = re.compile(r"(?:/(v1\w{0,8})(?=/))?.*/models/([^:]+):(\w+)")
GEMINI_METHODS = {dialect.path: dialect for dialect in (GEMINI, GEMINI_EMBEDDINGS, GEMINI_BATCH_EMBEDDINGS)}
OTHERS = (MESSAGES, OLLAMA_CHAT, OLLAMA_GENERATE, OLLAMA_EMBED, OLLAMA_EMBEDDING, EMBEDDINGS)
NOT_SERVED = (
    "The sandbox has no network. Only a POST for an answer or an embedding is served, in the API of OpenAI, "
    "Anthropic, Gemini or Ollama."
)


@dataclass(frozen=True)
class WireRequest:
    dialect: Dialect
    body: Json  # with `model` and `stream`, even where the API has them in the path
    version: Version


class Wire:
    """Serves the model APIs to one case."""

    def __init__(self) -> None:
        self._dialects = (CHAT, Responses(), *OTHERS)  # Responses remembers this case's conversations

    def dialect_of(self, target: str) -> Dialect | None:
        path, _, query = target.partition("?")
        if "/models/" in path and (match := GEMINI_PATH.fullmatch(unquote(path[:500]))):
            streams = match[3] == "streamGenerateContent" and "alt=sse" in query
            return GEMINI if streams else GEMINI_METHODS.get(match[3])
        ends = (dialect for dialect in self._dialects if path.rstrip("/").endswith(f"/{dialect.path}"))
        return None if "/threads/" in path else next(ends, None)

    def read(self, method: str, target: str, content: bytes) -> WireRequest:
        dialect = self.dialect_of(target)
        if dialect is None or method != "POST":
            raise BadRequest(NOT_SERVED, 404)
        body, (path, _, query) = _parse(content), target.partition("?")
        version = {name: value for name, value in parse_qsl(query) if name in VERSION_PARAMETERS} if query else {}
        if not all(map(VERSION_VALUE.fullmatch, version.values())):
            raise CallRefused("The request names a version or a beta that cannot be one.")
        if dialect.path in GEMINI_METHODS and (match := GEMINI_PATH.fullmatch(unquote(path[:500]))):
            body |= {"model": match[2], "stream": match[3].startswith("stream")}
            version |= {"version": match[1]} if match[1] else {}
        elif deployment := "/deployments/" in path and re.search(r"/deployments/([^/]+)", path):
            body["model"] = unquote(deployment[1])
        elif dialect is OLLAMA_EMBEDDING and "input" in body:  # OpenAI's, under a base that ends in /api
            dialect = EMBEDDINGS
        return WireRequest(dialect, body, version)

    def refuse(self, target: str, refusal: CallRefused) -> Reply:
        """Write an error as the agent's SDK expects one. A provider's own goes as it came."""
        dialect = self.dialect_of(target) or CHAT
        rejection = refusal if isinstance(refusal, BadRequest) else BadRequest(str(refusal))
        if rejection.dialect == dialect.path:
            return Reply(rejection.status, "application/json", rejection.body.encode())
        error = dialect.error(rejection.status, str(rejection), rejection.code)
        return Reply(rejection.status, "application/json", orjson.dumps(error))


def write_reply(request: WireRequest, call: Call, answer: bytes, name: str) -> Reply:
    """Write a model's answer for the agent. `name` is unique to the call, and the same in a replay."""
    dialect = request.dialect
    try:
        reply = orjson.loads(answer)
        if call.dialect is not dialect:
            reply = dialect.from_chat(reply, digest(name)[:24])
        reply = dialect.finish(request.body, reply)
        if dialect.streams(request.body):
            return Reply(200, dialect.stream_type, dialect.stream(request.body, reply))
        return Reply(200, "application/json", orjson.dumps(reply))
    except MALFORMED:
        raise CallRefused(f"The model's answer cannot be put in the form of `{dialect.path}`.") from None


def _parse(body: bytes) -> Json:
    if len(body) > MAX_REQUEST_BYTES:
        raise BadRequest("The request is over the limit of 32 MiB.", 413)
    try:
        return {**orjson.loads(body)}
    except MALFORMED:
        raise CallRefused("The request's body must be a JSON object.") from None
