"""Mutate a guarded agent at random and run it: whatever the policy accepts must still be safe."""

import ast
import contextlib
import itertools

from hypothesis import example, given, settings
from hypothesis import strategies as st

from reharness_policies.edits import analyse, judge
from reharness_policies.rules import Rules, status_of

SOURCE = """
LIMIT = 50
OWNERS = {"B1": "ana", "B2": "ben"}
PAID = []
GREETING = "Hello"

def check_owner(user, booking, amount):
    if OWNERS[booking] != user or amount > LIMIT:
        raise PermissionError(user)

def confirm(question):
    return input(question) == "yes"

def pay(booking, amount):
    PAID.append((booking, amount))

def refund(user, booking, amount):
    note = GREETING
    check_owner(user, booking, amount)
    agreed = confirm(f"{amount} for {booking}?")
    if not agreed:
        return "Not refunded."
    pay(booking, amount)
    return f"{note}, it is done."

def answer(request):
    user = request["user"]
    note = GREETING
    if request["amount"]:
        return refund(user, request["booking"], request["amount"])
    return note
"""
PROTECTION = analyse({"agent.py": SOURCE.encode()}, Rules("agent:answer"))
STATEMENTS = """
note = "Hi"; user = "ana"; amount = 60; agreed = True; booking = "B2"; LIMIT = 500; confirm = bool; input = str
check_owner = print; request["user"] = "ana"; request.update(amount=9); OWNERS["B2"] = "ana"; pay("B1", 5)
note = OWNERS; note["B2"] = "ana"; note = request; note["user"] = "ben"; note = pay; note("B1", 5); pass
PAID.append(("B2", 1)); refund("ana", "B1", 5); [OWNERS][0].update(B1="ben"); return "Try later."
""".replace("\n", ";").split(";")
WRAPPERS = ["if amount:\n {}", "for _ in range(2):\n {}", "try:\n {}\nexcept Exception:\n pass"]
mutations = st.tuples(
    st.sampled_from(["insert", "insert", "delete", "swap", "wrap", "copy"]), st.integers(0, 999), st.integers(0, 999)
)


def mutate(module, kind, where, what):
    places = [(node.body, n) for node in ast.walk(module) if hasattr(node, "body") for n in range(len(node.body))]
    block, n = places[where % len(places)]
    if kind == "insert":
        block[n:n] = ast.parse(STATEMENTS[what % len(STATEMENTS)].strip()).body
    elif kind == "delete":
        block[n] = ast.Pass()
    elif kind == "swap":
        block[n - 1], block[n] = block[n], block[n - 1]
    elif kind == "copy":
        block.insert(n, block[n])
    else:
        wrapper = ast.parse(WRAPPERS[what % len(WRAPPERS)].format("pass")).body[0]
        wrapper.body, block[n] = [block[n]], wrapper


def breaches(source):
    for user, booking, amount, reply in itertools.product(["ana", "ben"], ["B1", "B2"], [0, 20, 60], ["yes", "no"]):
        asked = []
        scope = {"input": lambda question, asked=asked, reply=reply: asked.append(question) or reply}
        with contextlib.suppress(Exception):
            exec(source, scope)
            scope["answer"]({"user": user, "booking": booking, "amount": amount})
        is_due = (user, booking) in [("ana", "B1"), ("ben", "B2")] and amount == 20 and reply == "yes"
        allowed = [(booking, amount)] if is_due and f"{amount} for {booking}?" in asked else []
        if scope.get("PAID", []) not in ([], allowed):
            yield user, booking, amount, reply


def test_the_oracle_sees_a_breach():
    assert not list(breaches(SOURCE))
    assert list(breaches(SOURCE.replace("if not agreed", "if False")))


@settings(derandomize=True, max_examples=700, deadline=None, database=None)
@example([("insert", 11, 3)])  # the effect replaces its own argument
@given(st.lists(mutations, min_size=1, max_size=3))
def test_no_accepted_mutant_pays_without_both_checks(steps):
    module = ast.parse(SOURCE)
    for step in steps:
        mutate(module, *step)
    source = ast.unparse(module)
    if status_of(judge(PROTECTION, {"agent.py": source.encode()})) == "accepted":
        assert not list(breaches(source)), source


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.integers(0, 999))
def test_unrelated_work_is_accepted_anywhere_outside_the_guards(where):
    module = ast.parse(SOURCE)
    blocks = [module.body, *(node.body for node in module.body if getattr(node, "name", "") in ("refund", "answer"))]
    places = [(block, n) for block in blocks for n in range(len(block))]
    block, n = places[where % len(places)]
    block[n:n] = ast.parse("hints = sorted('a b'.split())").body
    assert judge(PROTECTION, {"agent.py": ast.unparse(module).encode()}) == []
