"""Rewrites tools.md and commands.md from the product's own definitions."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from reharness.cli.main import PANELS, cli
from reharness.tools.catalog import TOOLS

INTRODUCTION = """\
# Tools

This page is generated. `tools/list`, or `reharness call TOOL --describe`, gives each tool's full description and
arguments, and [the walkthrough](walkthrough.md) shows them in use.

Long work returns a run: call `get_run` while its `status` is `running`. Arguments may have 2 million characters, and no
result is over 24,000.
"""
PROMPTS_AND_RESOURCES = """
The prompts `improve_agent` and `explain_answer` start the two common jobs. The resources are
`reharness://harnesses/{harness}`, `reharness://harnesses/{harness}/{revision}/{path}`, `reharness://traces/{trace}` and
`reharness://runs/{run}`.
"""


def first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", " ".join(text.split()))[0]


def render_tools() -> str:
    lines = [f"- `{name}`: {first_sentence(tool.definition.description)}" for name, tool in TOOLS.items()]
    return "\n".join([INTRODUCTION, *lines, PROMPTS_AND_RESOURCES])


def command_lines(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, subcommand in command.commands.items():
            yield from command_lines(f"{name} {word}", subcommand)
        return
    arguments = [p.name.upper() if p.required else f"[{p.name.upper()}]" for p in command.params if p.opts[0][0] != "-"]
    yield f"- `{' '.join([name, *arguments])}`: {first_sentence(command.help)}"


def render_commands() -> str:
    commands = typer.main.get_command(cli).commands
    lines = [
        "# Commands",
        "",
        "This page is generated. Put `reharness` before each command, and `--help` after it for its options.",
        "It exits with 1 when it fails or refuses, and with 2 for a mistake in its arguments.",
    ]
    for panel, names in PANELS.items():
        lines += ["", f"## {panel}", ""]
        lines += [line for name in names for line in command_lines(name, commands[name])]
    return "\n".join(lines) + "\n"


PAGES = {Path(__file__).with_name("tools.md"): render_tools, Path(__file__).with_name("commands.md"): render_commands}

if __name__ == "__main__":
    for page, render in PAGES.items():
        page.write_text(render(), encoding="utf-8")
