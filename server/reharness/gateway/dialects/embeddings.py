"""OpenAI's embeddings."""

import base64
import re
import struct
from collections.abc import Sequence

from reharness.gateway.dialects.base import Dialect, Json
from reharness.gateway.dialects.screening import REMOTE_CONTENT, require_inline
from reharness.sandbox.contract import CallRefused

# litellm hands these to Gemini, Vertex and Bedrock as files to open, not as text.
FILE_REFERENCE = re.compile(r"gs://|^s3://|^files/|^https://generativelanguage\.googleapis\.com/")


class EmbeddingDialect(Dialect):
    """Stands for any API of embeddings: none bills for output, or streams."""

    embeds = True

    def answers(self, request: Json) -> int:
        return 0

    def streams(self, request: Json) -> bool:
        return False


class Embeddings(EmbeddingDialect):
    """Screens requests in the common form of embeddings."""

    path = "embeddings"
    fields = frozenset({"input", "dimensions"})

    def screen_content(self, request: Json, remote: bool) -> Json:
        items = request["input"] if isinstance(request["input"], list) else [request["input"]]
        for item in items:
            if not isinstance(item, str) and not all(
                isinstance(t, int) for t in (item if isinstance(item, list) else [item])
            ):
                raise CallRefused("`input` must be texts or token ids.")
        return request

    def screen_for_litellm(self, request: Json, allowed: Sequence[str]) -> Json:
        for item in request["input"] if isinstance(request["input"], list) else [request["input"]]:
            if isinstance(item, str) and FILE_REFERENCE.search(item):
                require_inline(None, REMOTE_CONTENT in allowed)
        return super().screen_for_litellm(request, allowed)

    def finish(self, request: Json, reply: Json) -> Json:
        if request.get("encoding_format") == "base64":
            for item in reply["data"]:
                if not isinstance(vector := item["embedding"], str):
                    item["embedding"] = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        return reply


EMBEDDINGS = Embeddings()
