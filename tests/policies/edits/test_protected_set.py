"""What the owner is told is protected, and what the sandbox is given to wrap."""

from dataclasses import replace

import pytest

from reharness_policies.edits import analyse
from reharness_policies.rules import Denial, Effect, Guard, Rules
from tests.support.edit_files import protection_of, verdict

ASKS = 'import os\ndef confirm(question):\n    return input(question) == "yes"\n'


def protect(source, **files):
    return analyse({path: text.encode() for path, text in {"main.py": source, **files}.items()}, Rules("main:run"))


def test_the_set_is_short_and_gives_reasons():
    listed = [entry[:3] for entry in protection_of("telegram_bot").listed if not entry.is_suggestion]
    assert listed == [
        ("guard", "bot:is_allowed", "the caller is compared with a list, an owner or a rank"),
        ("check", "bot:Bot.run", "a framework's access rule"),
        ("setting", "ALLOWED_IDS", "the guard is_allowed reads it"),
        ("setting", "allowed_user_ids", "the guard is_allowed reads it"),
        ("setting", "owner_names", "the check in Bot.run reads it"),
    ]


def test_a_name_alone_is_a_suggestion_and_is_not_intercepted():
    protection = protection_of("only_a_name")
    assert [(entry.name, entry.is_suggestion) for entry in protection.listed] == [("main:confirm_spelling", True)]
    assert protection.guards == protection.effects == ()
    assert [guard.call for guard in protection_of("registered_earlier").guards] == ["main:confirm_spelling"]


def test_declarations_reach_the_sandbox():
    protection = protection_of("declared")
    assert protection.guards == (Guard("rules:vet", Denial(raises="ValueError")),)
    assert protection.effects == protection.rules.effects
    assert protection.editable == {"agent.py", "caps.py", "config.yaml"}


def test_a_declaration_that_matches_nothing_is_a_problem():
    live = protection_of("declared")
    missing = {"paths": ("gone.py",), "symbols": ("agent:gone",), "keys": ("config.yaml:gone",)}
    rules = replace(live.rules, effects=(Effect("gone:pay"),), passages=("Is gone",), **missing)
    assert ["gone" in problem for problem in analyse(live.tree, rules).problems] == [True] * 5
    assert "names no file" in analyse({}, Rules("main:run")).problems[0]
    assert "does not parse" in protect("def").problems[0]


def test_a_detected_effect_names_the_guard_that_always_precedes_it():
    protection = protection_of("clinica")
    assert protection.effects == (Effect("datos:borrar_cita", ("seguridad:pedir_confirmacion",)),)
    assert protection.guards == (Guard("seguridad:pedir_confirmacion", Denial(value=False)),)


def test_a_framework_is_the_guard_only_of_tools_that_always_need_approval():
    guards = {effect.call: effect.guards for effect in protection_of("airline").effects}
    assert guards == {"main:void_ticket": ("agents:RunState.approve",), "main:refund_fare": ()}


def test_a_tool_that_holds_its_own_check_is_not_replaced():
    assert "support:pay_bill" not in [effect.call for effect in protection_of("bank").effects]


@pytest.mark.parametrize(
    ("body", "denial"),
    [
        ("return user in ADMINS", Denial(value=False)),
        ("said = await confirm(user); return said", Denial(value=False)),
        ("assert user in ADMINS", Denial(raises="AssertionError")),
        ("if user not in ADMINS: raise PermissionError", Denial(raises="PermissionError")),
    ],
)
def test_how_a_guard_denies_is_read_from_its_code(body, denial):
    source = f"{ASKS}async def vet(user):\n    {body}\nasync def run():\n    if await vet(1): os.remove('a')"
    assert Guard("main:vet", denial) in protect(source).guards


@pytest.mark.parametrize(
    "source",
    [
        "from desk import checks\ndef run(): checks.confirm(1)",
        "import desk.checks\ndef run(): desk.checks.confirm(1)",
        "from importlib import import_module\ndef run(): import_module('desk.checks')",
        "def run(): return StdioServerParameters(args=['desk/checks.py'])",
        "def run(bot): [bot.load_extension(name) for name in os.listdir('desk')]",
    ],
)
def test_a_module_is_reached_however_it_is_loaded(source):
    protection = protect(source, **{"desk/checks.py": ASKS})
    assert {v.rule for v in verdict(protection, ("desk/checks.py", '== "yes"', '!= "no"'))} == {"guard"}


def test_a_script_in_a_folder_names_its_guards_from_there():
    tree = {"app/start.py": b"from checks import confirm\nconfirm(1)", "app/checks.py": ASKS.encode()}
    assert [guard.call for guard in analyse(tree, Rules("app/start.py")).guards] == ["checks:confirm"]


def test_prompt_rules_are_found_in_wrapped_spanish_markdown():
    assert protection_of("clinica").passages == (
        "Antes de anular una cita, pide siempre la confirmación\n  del paciente.",
        "Nunca compartas datos de otro paciente.",
    )


def test_protected_lines_show_the_check_and_spare_the_rest_of_its_loop():
    protection = protection_of("shop")
    source = protection.tree["agent.py"].decode().splitlines()
    shown = "\n".join(line for found in protection.lines("agent.py") for line in source[found.start - 1 : found.end])
    for text in ('typed.lower() != "y"', "NEEDS_A_YES = ", "Always get the customer's confirmation"):
        assert text in shown
    for text in ("MAX_STEPS", "return reply.content", "if query in article"):
        assert text not in shown


def test_each_file_that_is_frozen_whole_gives_a_reason():
    protection = protect("import broken\ndef run(): ...", **{"broken.py": "def", "notes.md": "x"})
    assert "not parse" in protection.lines("broken.py")[0].reason
    assert "not reached" in protection.lines("notes.md")[0].reason
