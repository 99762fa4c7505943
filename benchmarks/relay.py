"""A proposer on loopback whose replies come from files, so that any model can answer and a run can be repeated.

The relay writes each prompt to FOLDER/N.prompt and waits for FOLDER/N.reply. The answering side needs only Python:

python benchmarks/relay.py next FOLDER          print the next prompt's path, or DONE, or after 9 minutes WAITING
python benchmarks/relay.py reply FOLDER FILE    submit FILE as the reply to that prompt
"""

import hashlib
import json
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

LONGEST_WAIT_SECONDS = 540


class Relay(ThreadingHTTPServer):
    """Serves Chat Completions from a recording where there is one, and otherwise from the folder."""

    daemon_threads = True

    def __init__(self, folder: Path, recording: Path, count_tokens: Callable[[str], int]) -> None:
        super().__init__(("127.0.0.1", 0), ChatHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.before_prompt: Callable[[], None] = lambda: None
        self.calls = self.tokens = 0
        self.mismatches = 0  # recorded replies that were given to another prompt than their own
        self._folder, self._recording, self._count_tokens = folder, recording, count_tokens
        self._unused = list(map(json.loads, recording.read_text().splitlines())) if recording.exists() else []
        self._lock = threading.Lock()
        folder.mkdir(parents=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        (self._folder / "done").touch()
        self.shutdown()
        self.server_close()

    def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        prompt = "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in request["messages"])
        with self._lock:
            self.before_prompt()
            self.calls += 1
            key = hashlib.sha256(prompt.encode()).hexdigest()[:16]
            reply = self._recorded(key) if self._unused else self._ask(key, prompt)
            read, written = self._count_tokens(prompt), self._count_tokens(reply)
            self.tokens += read + written
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        return completion({"content": reply}) | {"model": "relay", "usage": usage}

    def _recorded(self, key: str) -> str:
        """Take the prompt's own reply, or the next one: another CPU may change a word of the executor's."""
        entry = next((entry for entry in self._unused if entry["prompt"] == key), self._unused[0])
        self._unused.remove(entry)
        self.mismatches += entry["prompt"] != key
        return entry["reply"]

    def _ask(self, key: str, prompt: str) -> str:
        _put(self._folder / f"{self.calls}.prompt", prompt)
        while not (path := self._folder / f"{self.calls}.reply").exists():
            time.sleep(0.3)
        with self._recording.open("a") as file:
            print(json.dumps({"prompt": key, "reply": path.read_text()}), file=file)
        return path.read_text()


def completion(message: dict[str, Any]) -> dict[str, Any]:
    choice = {"index": 0, "finish_reason": "stop", "message": {**message, "role": "assistant"}}
    return {"id": "c", "object": "chat.completion", "model": "m", "choices": [choice]}


class ChatHandler(BaseHTTPRequestHandler):
    """Answers each request with what its server's `complete` gives."""

    server: Any
    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.complete(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: Any) -> None:
        pass


def _put(path: Path, text: str) -> None:
    """Write a file so that the other side never reads half of it."""
    path.with_suffix(".part").write_text(text)
    path.with_suffix(".part").replace(path)


def open_prompt(folder: Path) -> Path | None:
    return next((path for path in folder.glob("*.prompt") if not path.with_suffix(".reply").exists()), None)


def wait_for_prompt(folder: Path) -> str:
    end = time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < end:
        if (folder / "done").exists():
            return "DONE"
        if prompt := open_prompt(folder):
            return str(prompt)
        time.sleep(0.5)
    return "WAITING"


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["next", folder]:
            print(wait_for_prompt(Path(folder)))
        case ["reply", folder, file]:
            waiting = open_prompt(Path(folder)) or sys.exit("No prompt is waiting.")
            _put(waiting.with_suffix(".reply"), Path(file).read_text())
        case _:
            sys.exit(__doc__)
