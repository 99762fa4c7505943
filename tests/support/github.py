"""A stand-in for GitHub's command `gh`. It keeps its pull requests and canned API answers in one JSON file."""

import json
import os
import sys
from pathlib import Path

ADDRESS = "https://github.test/team/agent/pull/{}"


class GitHub:
    def __init__(self, folder, monkeypatch):
        folder.mkdir()
        self._file = folder / "state.json"
        self._file.write_text(json.dumps({"pulls": [], "api": {}, "fault": ""}))
        (folder / "gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" "{self._file}" "$@"\n')
        (folder / "gh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    @property
    def pulls(self):
        return json.loads(self._file.read_text())["pulls"]

    def update(self, **fields):
        self._file.write_text(json.dumps(json.loads(self._file.read_text()) | fields))


def answer(state, words, options):
    if state["fault"]:
        sys.exit(state["fault"])
    pulls = state["pulls"]
    match words:
        case ["pr", "list"]:
            return next((p["url"] for p in pulls if (p["head"], p["state"]) == (options["head"], "OPEN")), "")
        case ["pr", "create"]:
            pulls.append(options | {"url": ADDRESS.format(len(pulls) + 1), "state": "OPEN", "body": sys.stdin.read()})
            return pulls[-1]["url"]
        case ["pr", "view", url]:
            return next(pull["state"] for pull in pulls if pull["url"] == url)
        case ["pr", "close", url]:
            next(pull for pull in pulls if pull["url"] == url)["state"] = "CLOSED"
            return ""
        case ["api", path] if path in state["api"]:
            return json.dumps([state["api"][path]] if "slurp" in options else state["api"][path])
    sys.exit("gh: Not Found (HTTP 404)")


if __name__ == "__main__":
    file, arguments = Path(sys.argv[1]), sys.argv[2:]
    state = json.loads(file.read_text())
    options = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    print(answer(state, [word for word in arguments if not word.startswith("--")], options))
    file.write_text(json.dumps(state))
