"""OpenAI's embeddings."""

import base64
import re
import struct

from reharness.gateway.dialects.base import Dialect, Json, require_inline
from reharness.sandbox.contract import CallRefused

# litellm hands these to Gemini and Vertex as files to open, not as text.
FILE_REFERENCE = re.compile(r"gs://|files/|https://generativelanguage\.googleapis\.com/")


class Embeddings(Dialect):
    path = "embeddings"
    fields = frozenset({"input", "dimensions"})

    def screen_content(self, request: Json, remote: bool) -> Json:
        items = request["input"] if isinstance(request["input"], list) else [request["input"]]
        for item in items:
            if not isinstance(item, str):
                if not all(isinstance(token, int) for token in (item if isinstance(item, list) else [item])):
                    raise CallRefused("`input` must be texts or token ids.")
            elif FILE_REFERENCE.match(item):
                require_inline(item, remote)
        return request

    def answers(self, request: Json) -> int:
        return 0

    def finish(self, request: Json, reply: Json) -> Json:
        if request.get("encoding_format") == "base64":
            for item in reply["data"]:
                if not isinstance(vector := item["embedding"], str):
                    item["embedding"] = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        return reply


EMBEDDINGS = Embeddings()
