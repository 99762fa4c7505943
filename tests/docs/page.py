"""A page of the manual, whose examples are taken in order and run as a reader would run them."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from collections import deque
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_RUN = {
    "uv sync": "installs packages",
    "source .venv/bin/activate": "the tests run in that environment already",
    "uv run pytest": "this is it",
    "sudo ": "makes an account on the machine",
    "reharness train ": "the default model needs a GPU; tests/training runs both stages on a small one",
}
NOT_STEPS = ("toml", "jsonl", "text")  # test_pages.py gives the first two to the real readers


def name_of_test(path):
    return f"test_{path.stem.lower().replace('-', '_')}"


def blocks(path):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", path.read_text(encoding="utf-8"), re.M | re.S)


def examples_in(path):
    """Each command, each JSON object, and each block of another language."""
    for language, text in blocks(path):
        if language == "sh":
            lines = (re.sub(r"(^|\s+)# .*", "", line) for line in text.replace("\\\n", "").splitlines())
            yield from (line for line in lines if line and not line.startswith(tuple(NOT_RUN)))
        elif language == "json":
            yield from re.split(r"\n(?={)", text)
        elif language not in NOT_STEPS:
            yield text


class Page:
    """Each method takes the next example, which must hold `words`. `values` has what stands for each placeholder."""

    def __init__(self, path):
        self.left, self.values = deque(examples_in(path)), {}
        self.environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def take(self, words):
        example = self.left.popleft()
        assert words in example, f"the page's next example is another:\n{example}"
        for placeholder, value in self.values.items():
            example = example.replace(placeholder, value)
        return example

    def run(self, words, *, status=0, piped="", typed=None):
        """What the command printed. `typed` is entered at a terminal. Variables last, as in one shell."""
        script = f"set -a; {self._command(words)}\nstatus=$?; env -0 > ~/environment; exit $status"
        keyboard, terminal = pty.openpty()
        with os.fdopen(keyboard, "wb", 0) as keys, os.fdopen(terminal) as stdin:
            keys.write(f"{typed}\n".encode())
            source = {"input": piped} if typed is None else {"stdin": stdin}
            done = subprocess.run(["bash", "-c", script], **source, **self._options(), timeout=300, check=False)
        assert done.returncode == status, done.stdout
        variables = (Path.home() / "environment").read_text().split("\0")
        self.environment = dict(variable.split("=", 1) for variable in variables if variable)
        return done.stdout

    @contextmanager
    def serving(self, words):
        """Start a server on a free port, give the address that it prints, and stop it with Ctrl-C."""
        with subprocess.Popen(["bash", "-c", f"exec {self._command(words)} --port 0"], **self._options()) as server:
            try:
                yield next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            finally:
                server.send_signal(signal.SIGINT)
                said = server.communicate(timeout=60)[0]
        assert server.returncode == 0, said

    def python(self, words, **names):
        """The names that the code leaves behind."""
        exec(self.take(words), names)
        return names

    async def call(self, client, tool):
        """A tool's result, or its run once that has ended."""
        call = json.loads(self.take(f'"name": "{tool}"'))
        result = await client.call(call["name"], **call["arguments"])
        return await client.finish("get_run", run=result["run"]) if result.get("status") == "running" else result

    def _command(self, words):
        command = re.sub(r"^uv run (--extra \w+ )*", "", self.take(words))
        assert not re.search(r"https?://(?!127\.0\.0\.1:)", command), f"give a mock's address in `values`: {command}"
        return command

    def _options(self):
        return {"env": self.environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
