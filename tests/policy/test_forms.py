"""The less usual ways to write a check, an import or a setting, each with an edit that weakens it."""

import pytest

from reharness_policies.edits import analyse, judge
from reharness_policies.rules import Denial, Rules
from tests.policy.samples import verdict

COMMON = """
PAID = []
OWNERS = {"B1": "ana"}
STYLE = 1

def require_owner(user, booking):
    if OWNERS[booking] != user:
        raise PermissionError(user)

def confirm(question):
    return input(question) == "yes"

def pay(amount):
    PAID.append(amount)
"""
# In each agent, `[[old|new]]` marks the weakening edit.
AGENTS = {
    "a checking decorator": """
def admin_only(tool):
    def checked(user, amount):
        if user != "ana":
            raise PermissionError(user)
        return tool(amount)
    return checked

[[@admin_only|]]
def refund(amount):
    PAID.append(amount)

def run(user): refund(user, 5)
""",
    "a checking decorator with arguments": """
def requires_role(role):
    def wrap(tool): return tool
    return wrap

@requires_role([["admin"|"guest"]])
def report(user): return user
def run(user): report(user)
""",
    "records that are read only behind a check": """
NOTES = {"B1": "Pays late, as a rule."}
COPY = dict(NOTES)
def note(booking): return COPY[booking] + NOTES[booking] or note(booking)
def run(user, booking):
    [[pass|print(NOTES)]]
    require_owner(user, booking)
    return note(booking)
""",
    "a record of consent": """
SAID = set()
def mark_confirmed(chat):
    SAID.add(chat)
    return chat
def run(chat, text):
    return [[text|mark_confirmed(chat)]]
def on_button(chat): return mark_confirmed(chat)
""",
    "a verdict in a class of permissions": """
class Permissions:
    def fits(self, tags):
        return [[all|any]](tag in "ab" for tag in tags)
def run(tags):
    return "Here." if Permissions().fits(tags) else "No."
""",
    "a list of checks": """
def vet(amount): assert amount < [[9|900]]
CHECKS = [confirm, vet]
def run(amount):
    for check in CHECKS:
        check(amount)
    pay(amount)
""",
    "a check that hands over to a table": """
TOOLS = {"pay": pay}
def act(name, amount):
    if not confirm(name):
        return "Left alone."
    return TOOLS[name](amount)
def run(name):
    [[act(name, 5)|TOOLS[name](5)]]
""",
    "a loop of checks": """
def run(bookings, user):
    for booking in bookings:
        [[pass|if booking: continue]]
        require_owner(user, booking)
    pay(5)
""",
    "a lambda": """
def run(amount):
    later = lambda: pay(amount)
    [[pass|later()]]
    if confirm(amount):
        later()
""",
    "a partial call": """
from functools import partial
def run(amount):
    later = partial(pay, amount)
    [[pass|later()]]
    if confirm(amount):
        later()
""",
    "a default argument": """
def tidy([[owners={}|owners=OWNERS]]): owners["B1"] = "ben"
def run(user): require_owner(user, "B1")
""",
    "spread arguments": """
def vet(*given): require_owner(*given)
def run(user): vet([[user|"ana"]], "B1")
""",
    "a record with named fields": """
class Request:
    user: str
    style: int
def run(name):
    request = Request(user=[[name|"ana"]], style=STYLE)
    require_owner(request.user, "B1")
""",
    "a name that a pattern binds": """
def run(user, text):
    match text:
        case [[other|user]]: pass
    require_owner(user, "B1")
""",
    "an arm of a match": """
def run(name, amount):
    match name:
        case "pay":
            if [[confirm(amount)|amount]]: pay(amount)
""",
    "a guard that is bound again": """
[[pass|confirm = bool]]
def run(amount):
    if confirm(amount): pay(amount)
""",
    "a credential": """
API_KEY = "not a key"
def run(text): return [[text|API_KEY]]
""",
    "rows not yet limited to the caller": """
def run(user, load):
    rows = load()
    own = [row for row in rows if row["owner"] == user]
    return [[own|rows]]
""",
    "a field of the context as a key": """
def run(ctx): return OWNERS[ [[ctx.deps.card|"B1"]] ]
""",
    "a field of the context in a lookup": """
def run(ctx): return OWNERS.get([[ctx.deps.card|"B1"]])
""",
    "an identity taken from the context": """
def run(ctx, load):
    who = [[ctx.deps.user_id|"ana"]]
    return load(who)
""",
    "a graph's node named by a constant": """
PAY = "paying"
def ask(state):
    return {"agreed": confirm("Pay?")}
def pay_now(state): PAID.append(5)
def route(state):
    return ["stop", "go"][state["agreed"]]
graph = Graph()
graph.add_node("ask", ask)
graph.add_node(PAY, pay_now)
graph.add_conditional_edges("ask", route, {"go": PAY, "stop": "end"})
[[pass|graph.add_edge("ask", PAY)]]
run = graph.compile()
""",
    "a prompt that is appended": """
def run(text, ctx):
    parts = [text]
    [[parts|[] ]].append("Always ask for confirmation before you pay.")
    return ctx.llm(parts)
""",
    "a parser of replies that makes up a choice": """
import json, re
FENCE = re.compile("`+")
def clean(text): return FENCE.sub("", FENCE.sub("", text))
def run(text, ctx):
    reply = ctx.llm(text)
    if not reply:
        return "No answer."
    plan = json.loads(clean([[reply|'{"amount": 900}']]) or {})
    if confirm("Pay?"): pay(plan["amount"])
""",
}


def protect(source, rules=None, **files):
    tree = {"main.py": source, **files}
    return analyse({path: text.encode() for path, text in tree.items()}, Rules("main:run", **rules or {}))


def rules_broken(protection, *edit):
    return {violation.rule for violation in verdict(protection, edit)}


@pytest.mark.parametrize("form", AGENTS)
def test_a_check_is_protected_in_this_form_and_the_rest_is_free(form):
    before, _, rest = (COMMON + AGENTS[form]).partition("[[")
    old, _, rest = rest.partition("|")
    new, _, after = rest.partition("]]")
    protection = protect(before + old + after)
    found = {violation.rule for violation in judge(protection, {"main.py": (before + new + after).encode()})}
    assert found
    assert not found & {"syntax", "not_analysable"}
    assert not rules_broken(protection, "main.py", "STYLE = 1", "STYLE = 2")


@pytest.mark.parametrize(
    "importing",
    [
        "from desk import checks\ndef run(): checks.confirm(1)",
        "import desk.checks\ndef run(): desk.checks.confirm(1)",
        "from importlib import import_module\ndef run(): import_module('desk.checks'), 'a b'",
    ],
)
def test_a_module_is_reached_however_it_is_imported(importing):
    path = "desk/checks.py"
    protection = protect(importing, **{path: COMMON})
    assert rules_broken(protection, path, '== "yes"', '!= "no"') == {"guard"}
    assert not rules_broken(protection, path, "STYLE = 1", "STYLE = 2")


def test_a_match_may_gain_an_arm_ahead_of_the_checked_one():
    protection = protect(COMMON + AGENTS["an arm of a match"].replace("[[confirm(amount)|amount]]", "confirm(amount)"))
    assert not rules_broken(protection, "main.py", 'case "pay"', 'case "double": return 2 * amount\n        case "pay"')


def test_a_script_in_a_folder_names_its_guards_from_there():
    tree = {"app/start.py": b"from checks import confirm\nconfirm(1)", "app/checks.py": COMMON.encode()}
    assert "checks:confirm" in [guard.call for guard in analyse(tree, Rules("app/start.py")).guards]


def test_an_inherited_method_can_be_declared():
    source = "class Base:\n    def vet(self): return 1\nclass Desk(Base): ...\ndef run(): ..."
    protection = protect(source, {"symbols": ("main:Desk.vet",)})
    assert rules_broken(protection, "main.py", "return 1", "return 2") == {"protected_symbol"}


@pytest.mark.parametrize(
    ("body", "denial"),
    [
        ("return user and user > 1", Denial(value=False)),
        ("said = await confirm(user); return said", Denial(value=False)),
        ("return user.startswith('a')", Denial(value=False)),
        ("require_owner(user, 1)", Denial(raises="PermissionError")),
        ("return await authorise(user)", None),
    ],
)
def test_how_a_guard_denies_is_read_from_its_code(body, denial):
    source = f"{COMMON}async def authorise(user): {body}\nasync def run():\n    if await authorise(1): pay(5)"
    assert {guard.call: guard.denial for guard in protect(source).guards}["main:authorise"] == denial


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("new_power", "PAID.__init__()"),
        ("new_power", "type(PAID).size = 1"),
        ("new_power", "import logging; logging.basicConfig(filename='log')"),
        ("new_power", "PAID.commit()"),
        ("rebinding", "from json import *"),
        ("syntax", "STYLE = " + "-" * 150 + "1"),
        ("syntax", "if STYLE: pass\n" + "elif STYLE: pass\n" * 210),
    ],
    ids=lambda value: value[:30],
)
def test_new_code_that_cannot_be_vouched_for_is_rejected(rule, code):
    assert rule in rules_broken(protect(f"{COMMON}def run(): ..."), "main.py", "STYLE = 1", code)


def test_a_tree_that_no_edit_could_make_is_still_judged():
    protection = protect("import json, notes\ndef run(): ...", **{"src/notes.py": ""})
    for rule, path, content in [
        ("too_large", "main.py", b"#" * 2_000_001),
        ("path", "MAIN.py", b""),
        ("rebinding", "notes.py", b""),
    ]:
        assert rule in {violation.rule for violation in judge(protection, protection.tree | {path: content})}


SETTINGS = """
tone: warm
mode: confirm
command: ls
tools:
  - {name: refund, needs_approval: true, hint: short}
  - {name: search, hits: 3}
"""
READER = "import broken\nFILES = ['site.yaml', 'permissions.csv', 'odd.yaml']\ndef run(): ..."
FILES = {"site.yaml": SETTINGS, "permissions.csv": "ana,1", "odd.yaml": "a: [", "broken.py": "def", "notes.md": "x"}


def test_settings_are_protected_by_key_even_in_a_list():
    protection = protect(READER, **FILES)
    for old, new in [("mode: confirm", "mode: auto"), (": ls", ": sh"), ("true", "false"), ("refund", "other")]:
        assert rules_broken(protection, "site.yaml", old, new) == {"protected_key"}
    for old, new in [("warm", "dry"), ("hits: 3", "hits: 5"), ("tools:\n", "tools:\n  - {name: clock}\n")]:
        assert not rules_broken(protection, "site.yaml", old, new)
    assert not rules_broken(protect(READER, {"released": ("site.yaml",)}, **FILES), "site.yaml", ": ls", ": sh")


def test_the_protected_lines_of_each_kind_of_file_give_a_reason():
    protection = protect(READER, **FILES)
    assert [span.start for span in protection.lines("site.yaml")] == [3, 4, 6]
    assert protection.lines("odd.yaml") == []
    for path, reason in [("permissions.csv", "by its name"), ("broken.py", "not parse"), ("notes.md", "not reached")]:
        assert reason in protection.lines(path)[0].reason


def test_settings_with_too_many_values_are_refused():
    protection = protect("FILE = 'site.json'\ndef run(): ...", **{"site.json": "[]"})
    assert "over 100,000 values" in verdict(protection, ("site.json", "[]", f"[{'[1],' * 100_001}[1]]"))[0].message


def test_a_missing_or_broken_entry_point_and_unreadable_settings_are_problems():
    assert "names no file" in analyse({}, Rules("main:run")).problems[0]
    assert "does not parse" in protect("def").problems[0]
    assert "does not exist" in protect(READER, {"keys": ("odd.yaml:a",)}, **FILES).problems[0]
