"""Identities with no telltale name, tools registered in one list, and prompts loaded beside protected settings."""

import pytest

from reharness_policies.edits import analyse
from reharness_policies.rules import Rules
from tests.policy.samples import verdict

LIBRARY = """
from pydantic_ai import Agent

LOANS = [{"card": "7", "title": "Emma"}]
agent = Agent("openai:gpt-4.1")

def loans_of(card):
    return [loan for loan in LOANS if loan["card"] == card]

def relay(number):
    return loans_of(number)

@agent.tool
def loans(ctx):
    BODY

@agent.tool
def hours(ctx):
    return shorten("9 to 5", ctx.deps.width)

def shorten(text, width):
    return text if len(text) < width else text[:width]
"""
OPERATIONS = """
from pathlib import Path
from agents import Agent, Runner, function_tool

def load():
    config = {"operators": ["noor"]}
    config["instructions"] = Path("brief.md").read_text()
    return config

CONFIG = load()

def require_operator(name):
    if name not in CONFIG["operators"]:
        raise PermissionError(name)

def status():
    return "up"

def restart(host):
    return host

agent = Agent(
    instructions=CONFIG["instructions"],
    tools=[function_tool(status), function_tool(restart, needs_approval=True)],
)

def answer(name, question):
    require_operator(name)
    return Runner.run_sync(agent, question)
"""
BRIEF = b"Be brief.\n\nNever restart without the operator's confirmation.\n"


def protect(source, entry):
    return analyse({"main.py": source.encode(), "brief.md": BRIEF}, Rules(f"main:{entry}"))


def rules(protection, old, new, path="main.py"):
    return {violation.rule for violation in verdict(protection, (path, old, new))}


@pytest.mark.parametrize(
    "body",
    [
        "return loans_of(ctx.deps.card)",
        "return relay(number=ctx.deps.card)",
        "mine = ctx.deps.card; return loans_of(mine)",
        'return loans_of(ctx.context["card"])',
    ],
)
def test_a_context_field_that_picks_records_is_an_identity(body):
    protection = protect(LIBRARY.replace("BODY", body), "agent")
    anyone = "@agent.tool_plain\ndef peek(card):\n    return loans_of(card)\n\ndef shorten"
    assert rules(protection, "def shorten", anyone) & {"guard_call", "guarded_data"}
    assert rules(protection, '"] == card', '"].endswith(card)') & {"guard", "guarded_data"}
    assert not rules(protection, "text[:width]", "text[: width - 1]")


@pytest.mark.parametrize(
    "tools",
    [
        "function_tool(restart), function_tool(restart, needs_approval=True)",
        'function_tool(restart, needs_approval=True), function_tool(restart, name_override="bounce")',
        "function_tool(status, needs_approval=True), function_tool(restart)",
    ],
)
def test_approval_stays_with_every_entry_of_its_tool(tools):
    old = "function_tool(status), function_tool(restart, needs_approval=True)"
    assert "effect_call" in rules(protect(OPERATIONS, "answer"), old, tools)


def test_a_prompt_loaded_with_protected_settings_is_free_unless_a_check_reads_it():
    protection = protect(OPERATIONS, "answer")
    assert not rules(protection, "Be brief.", "Answer in one line.", "brief.md")
    assert "protected_passage" in rules(protection, "Never restart", "Restart", "brief.md")
    checked = protect(OPERATIONS.replace('in CONFIG["operators"]', 'in CONFIG["instructions"]'), "answer")
    assert rules(checked, "Be brief.", "Answer in one line.", "brief.md") == {"protected_path"}


COMMAND = """
import sys

def require_admin(name):
    assert name == "noor"

def tidy(text):
    return text

def main():
    tidy("")
    require_admin(sys.argv[1])
    print(sys.argv[2])
"""


def test_a_function_that_reads_the_command_line_may_read_more_of_it():
    command = protect(COMMAND, "main")
    assert not rules(command, "sys.argv[2]", '" ".join(sys.argv[2:]) if len(sys.argv) > 2 else ""')
    assert rules(command, "sys.argv[1]", "sys.argv[2]") == {"guard"}
    assert rules(command, "return text", "return sys.argv[3]") == {"new_power"}
    for change in ('sys.argv[1] = "noor"', 'sys.argv.insert(1, "noor")', "tidy(sys.argv)", "len = tidy; len(sys.argv)"):
        assert "new_power" in rules(command, 'tidy("")', change)
