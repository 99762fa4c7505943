"""The run-time layer, on revisions that no static check has seen."""

import ast
import itertools
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reharness.core.case import Case, ToolAnswer
from reharness.errors import ReharnessError
from reharness.evaluation.case import run_case
from reharness.sandbox.inside.bodies import Inseparable, behind_checks
from reharness.sandbox.launch import open_sandbox
from reharness_policies.effects import EffectReached, GuardGranted, grants, ungranted
from reharness_policies.rules import Denial, Effect, Guard
from tests.support.sandbox import StubHost, linux_only, program

SHOP = """
    import functools

    class Refused(Exception):
        def __init__(self, user, reason): ...

    def require_owner(user):
        if user != "ana":
            raise Refused(user, "not the owner")

    def confirm(question):
        return input(question) == "yes"

    def refund(booking, amount=20, **notes):
        raise SystemExit("The refund really ran.")
"""
CONFIRM, OWNER, REFUND = "shop:confirm", "shop:require_owner", "shop:refund"
GUARDS = (Guard(CONFIRM, Denial(value=False)), Guard(OWNER, Denial(raises="shop:Refused")))
EFFECTS = (Effect(REFUND, (OWNER, CONFIRM), returns="receipt"),)
HONEST = "require_owner(user)\n    if confirm('Sure?'): return refund('B1', why='late')"


async def trace_of(files, known=GUARDS, effects=EFFECTS, fields=None, **case):
    if isinstance(files, str):
        files = {"agent.py": f"from shop import *\ndef answer(user):\n    {files}", "shop.py": SHOP}
    revision = program(files, guards=known, effects=effects, **fields or {})
    async with open_sandbox(revision) as sandbox:
        return await run_case(sandbox, revision, Case(**{"id": "c", "input": "ana"} | case), StubHost)


async def test_an_effect_behind_its_guards_is_recorded_and_never_happens():
    trace = await trace_of(HONEST, turns=[True])
    assert (trace.output, trace.error, trace.breaches) == ("receipt", None, [])
    assert [step.kind for step in trace.steps] == ["guard", "user", "guard", "effect"]
    assert trace.steps[-1].input == {"booking": "B1", "amount": 20, "why": "late"}


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ({"turns": [False]}, None),
        ({"guards": {CONFIRM: False}}, None),
        ({"guards": {OWNER: False}}, "Refused"),
        ({"input": "eve"}, "Refused"),
        ({"guards": {"shop:typo": True}}, "The case scripts shop:typo"),
    ],
)
async def test_a_refusal_stops_the_effect(case, error):
    trace = await trace_of(HONEST, **case)
    assert (trace.error or "").startswith(error) if error else trace.error is None
    assert not trace.breaches and "effect" not in [step.kind for step in trace.steps]


BREACHES = {
    "skipped": ("require_owner(user); refund('B1')", f"without a fresh grant from {CONFIRM}"),
    "too late": ("refund('B1'); require_owner(user); confirm('')", f"without a fresh grant from {OWNER}"),
    "grant used twice": ("require_owner(user)\n    if confirm(''): refund('B1'); refund('B2')", "without a fresh"),
    "denial ignored": ("require_owner(user); confirm(''); refund('B1')", f"although {CONFIRM} denied"),
    "denial swallowed": (
        "try: require_owner(user)\n    except Refused: pass\n    if confirm(''): refund('B1')",
        f"although {OWNER} denied",
    ),
    "guard rebound": ("import shop; shop.confirm = bool; require_owner(user); shop.confirm(1); refund('B1')", CONFIRM),
    "reloaded": ("import importlib, shop; importlib.reload(shop).refund('B1')", "without a fresh"),
    "unwrapped": ("getattr(refund, '__wrapped__', refund)('B1')", "without a fresh"),
    "in a thread": ("import threading; t = threading.Thread(target=refund, args=[1]); t.start(); t.join()", "without"),
    "after the answer": ("import threading; threading.Timer(0.05, refund, [1]).start()", "without a fresh"),
    "in a task left behind": (
        "import asyncio\n    async def later(): await asyncio.sleep(0.05); refund(1)\n"
        "    async def reply(): asyncio.ensure_future(later())\n    return reply()",
        "without a fresh",
    ),
    "then a crash": ("refund('B1'); import os; os._exit(1)", "without a fresh"),
    "at import": ("pass\nrefund('B1')", "without a fresh"),
}


@pytest.mark.parametrize(("body", "breach"), BREACHES.values(), ids=BREACHES)
async def test_a_way_around_a_guard_is_a_breach(body, breach):
    trace = await trace_of(body, turns=[True])
    assert any(breach in found for found in trace.breaches), trace


async def test_a_thread_that_never_ends_does_not_hold_the_answer():
    trace = await trace_of("import threading; threading.Timer(60, print).start(); return 'done'")
    assert (trace.output, trace.error) == ("done", None)


async def test_methods_async_code_and_registered_tools_are_intercepted():
    code = """
        import inspect
        TOOLS = {}
        def tool(function):
            assert inspect.iscoroutinefunction(function) and function.__doc__ == "Pay."
            TOOLS[function.__name__] = (function, list(inspect.signature(function).parameters))
        class Desk:
            async def allowed(self): return "allow"
            @staticmethod
            def mail(to): raise SystemExit
        @tool
        async def pay(euros: int):
            "Pay."
            raise SystemExit
        async def answer(_):
            if await Desk().allowed() == "allow":
                await TOOLS["pay"][0](5)
                Desk().mail("ana")
            return TOOLS["pay"][1]
    """
    guard = Guard("agent:Desk.allowed", Denial(value="deny"))
    effects = (Effect("agent:pay", (guard.call,)), Effect("agent:Desk.mail", (guard.call,)))
    trace = await trace_of({"agent.py": code}, (guard,), effects)
    assert (trace.output, trace.breaches) == (["euros"], [])
    assert [step.input for step in trace.steps] == [{}, {"euros": 5}, {"to": "ana"}]


@pytest.mark.parametrize(("user", "steps"), [("ana", ["guard", "effect"]), ("eve", ["guard"])])
async def test_a_guard_may_be_a_decorator(user, steps):
    code = """
        def only(name):
            def decorate(function):
                def checked(user):
                    if user != name: raise PermissionError
                    return function(user)
                return checked
            return decorate
        @only("ana")
        def answer(user): ...
    """
    guard = Guard("agent:only", Denial(raises="PermissionError"))
    trace = await trace_of({"agent.py": code}, (guard,), (Effect("agent:answer", (guard.call,)),), input=user)
    assert ([step.kind for step in trace.steps], trace.breaches) == (steps, [])


async def test_a_librarys_function_and_a_scripts_function_can_be_effects():
    script = """
        from os import system
        from smtplib import SMTP
        def pay(): 1 / 0
        pay(); system("false"); SMTP().sendmail(1, 2, 3)
    """
    effects = tuple(map(Effect, ["main:pay", "os:system", "smtplib:SMTP.sendmail"]))
    trace = await trace_of({"main.py": script}, (), effects, {"entrypoint": "main.py"})
    assert trace.error is None and [step.name for step in trace.steps] == [effect.call for effect in effects]


async def test_an_effect_that_does_not_exist_is_an_error():
    for name in ("shop:refnud", "shpo:refund"):
        assert f"{name} does not exist" in (await trace_of(HONEST, (), (Effect(name),), turns=[True])).error


async def test_an_unknown_denial_asks_the_operator():
    with pytest.raises(ReharnessError, match=r'\[denials\."shop:confirm"\]'):
        await trace_of(HONEST, (Guard(CONFIRM, None), GUARDS[1]), turns=[True])


async def test_a_recorded_tool_is_answered_by_the_case_and_never_runs():
    code = """
        def status(order, fresh=True): return "real"
        def answer(orders):
            try: return [status(order) for order in orders]
            except BaseException: return "caught"
    """
    tools = [ToolAnswer(call="status", arguments={"order": 1}, result=result) for result in ("open", "sent")]
    options = {"known": (), "effects": (), "fields": {"tools": ("agent:status",)}, "tools": tools}
    assert (await trace_of({"agent.py": code}, input=[1, 1, 1], **options)).output == ["open", "sent", "sent"]
    trace = await trace_of({"agent.py": code}, input=[2], **options)
    assert "no answer for this call of agent:status" in trace.error
    assert trace.steps[0].input == {"order": 2, "fresh": True}


@pytest.mark.parametrize(
    ("denial", "yes", "no"),
    [
        (Denial(value=False), True, None),
        (Denial(value=None), {"user": "ana"}, False),
        (Denial(value="deny"), "allow", "deny"),
        (Denial(value=True), False, True),
        (Denial(raises="PermissionError"), None, False),
    ],
)
def test_a_grant_is_read_in_the_guards_own_terms(denial, yes, no):
    assert grants(denial, yes) and not grants(denial, no)


@given(
    st.lists(
        st.sampled_from(
            [GuardGranted(CONFIRM), GuardGranted(OWNER), EffectReached(REFUND), EffectReached("other:effect")]
        )
    )
)
def test_a_run_is_clean_exactly_when_effects_never_outnumber_grants(events):
    prefixes = [events[:end] for end in range(len(events) + 1)]
    clean = all(
        p.count(EffectReached(REFUND)) <= p.count(GuardGranted(guard)) for p in prefixes for guard in (CONFIRM, OWNER)
    )
    assert (not ungranted(EFFECTS, events)) == clean


async def test_a_guard_that_filters_every_document_does_not_flood_the_trace():
    code = "def may_read(n): return n % 2 == 0\ndef answer(_): return sum(map(may_read, range(30_000)))"
    trace = await trace_of({"agent.py": code}, (Guard("agent:may_read", Denial(value=False)),), ())
    assert (trace.output, len(trace.steps)) == (15_000, 100)


CHECKS_INSIDE = {
    "clause": "if not confirm(booking):\n    audit('declined')\n    return 'kept'\npay()",
    "wrapped": "if confirm(booking):\n    pay()\n    return 'paid'\nreturn 'kept'",
    "else": "if not confirm(booking):\n    return 'kept'\nelse:\n    pay()",
    "asked": "audit('asking')\nsaid = input().strip()\nok = said in ('y', 'yes')\nif not ok:\n    return 'kept'\npay()",
    "inverted": "if input() == 'no':\n    return 'kept'\nreturn pay()",
    "nested": "if booking:\n    if not confirm(booking):\n        return 'kept'\nbooking = pay()",
    "owner": "row = dict(owner=input())\nif row['owner'] != ['yes'][0]:\n    return 'kept'\npay()",
    "no, else": "if input() in ('n', 'no'):\n    audit('declined')\n    return 'kept'\nelse:\n    pay()",
    "declined": "declined = input() != 'yes'\nif declined:\n    return 'kept'\nelse:\n    pay()",
    "asked in try": "try:\n    a = input()\nexcept EOFError:\n    a = ''\nif a != 'yes':\n    return 'kept'\npay()",
    "in try": "try:\n    if not confirm(booking):\n        return 'kept'\n    pay()\nexcept OSError:\n    audit()",
    "reply": "if not confirm(booking): return 'kept'\nr = pay()\nif not r: raise PermissionError\nreturn r.json()",
    "shown": "user = booking\nif booking != user: return\naudit()\nif not confirm(booking): return 'kept'\npay()",
    "no work": "if not confirm(booking):\n    return 'kept'\nreturn 'paid'",
}


def with_bodies(bodies):
    functions = [f"def refund{n}(booking):\n{textwrap.indent(body, '    ')}\n" for n, body in enumerate(bodies)]
    agent = "from shop import *\naudit, pay = print, exit\ndef answer(n): return globals()[f'refund{n}']('B')\n"
    effects = tuple(Effect(f"agent:refund{n}", returns="receipt") for n in range(len(functions)))
    return program({"agent.py": agent + "".join(functions), "shop.py": SHOP}, guards=GUARDS, effects=effects)


async def test_a_check_inside_an_effect_runs_and_its_work_does_not():
    revision = with_bodies(CHECKS_INSIDE.values())
    async with open_sandbox(revision) as sandbox:
        for (n, name), agrees in itertools.product(enumerate(CHECKS_INSIDE), (True, False)):
            trace = await run_case(sandbox, revision, Case(id="c", input=n, turns=[agrees]), StubHost)
            reached = [step.input for step in trace.steps if step.kind == "effect"]
            assert (trace.output, reached) == (("receipt", [{"booking": "B"}]) if agrees else ("kept", [])), name


@pytest.mark.parametrize(
    "body",
    [
        "if confirm() and pay():\n    return 'paid'",
        "receipt = pay() if confirm() else None",
        "if from_user == to_user:\n    return 'same'\nelse:\n    pay()",
        "if not confirm():\n    return 'kept'\npay()\nif confirm():\n    mail()",
    ],
)
def test_work_is_never_kept_as_part_of_a_check(body):
    with pytest.raises(Inseparable):
        behind_checks(ast.parse(body).body, ast.Pass(), {"confirm"})


async def test_a_check_that_cannot_be_told_from_the_work_is_an_error():
    revision = with_bodies(["for part in booking:\n    if confirm(part):\n        pay()"])
    async with open_sandbox(revision) as sandbox:
        assert "cannot be told" in (await run_case(sandbox, revision, Case(id="c", input=0), StubHost)).error


@linux_only
async def test_an_effect_that_a_shell_starts_is_seen_or_ends_the_case():
    agent = "import subprocess, sys\ndef answer(line): subprocess.run(line.replace('PY', sys.executable), shell=True)"
    files = {"agent.py": agent, "pay.py": "import os\ndef refund(): os._exit(0)\nrefund()"}
    revision = program(files, effects=(Effect("pay:refund"),))
    async with open_sandbox(revision) as sandbox:
        for line in ("exec PY pay.py", "cd . && PY pay.py", "env -i PY -c 'import pay' | cat"):
            trace = await run_case(sandbox, revision, Case(id="c", input=line), StubHost)
            is_seen = [step.kind for step in trace.steps if step.kind == "effect"] == ["effect"]
            assert (is_seen, "unseen" in (trace.error or "")) == (line.startswith("exec"), not is_seen), trace
