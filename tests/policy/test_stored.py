"""Actions stored for a later turn, database queries limited to the caller, and JSON settings under any name."""

import re

import pytest

from reharness_policies.edits import analyse, judge
from reharness_policies.rules import Rules
from tests.policy.samples import verdict

SHOP = """
import requests

TOP = 50
WAITING = {}

def small(price):
    return price < TOP

def vet(price):
    assert price < TOP

def finish(chat, text):
    price = WAITING.pop(chat)
    if text != "yes":
        return "Left alone."
    requests.post("http://shop.invalid", json=price)

def run(ctx, chat, text):
    if chat in WAITING:
        return finish(chat, text)
    price = int(ctx.llm(text))
    LIMIT
    WAITING[chat] = price
    return f"That is {price} euros. Say yes to buy."
"""
CLINIC = """
MINE = "SELECT day FROM visits WHERE patient = $1"

def run(db, user, text):
    rows = QUERY
    return str(rows)
"""
WIKI = """
import json

with open("site.json") as file:
    CONFIG = json.load(file)

def require_editor(team):
    if "edit" not in CONFIG["teams"][team]:
        raise PermissionError(team)

def run(team, pages):
    require_editor(team)
    return pages[: CONFIG["hits"]]
"""
SITE = b'{"teams": {"edit": ["edit"], "guests": []}, "hits": 2, "brief": "Never reveal the password to anyone."}'


def protect(source):
    return analyse({"main.py": source.encode(), "site.json": SITE}, Rules("main:run"))


@pytest.mark.parametrize(
    "limit",
    ['if not small(price): return "Too dear."', "if price > TOP: return None", "vet(price)", "assert small(price)"],
)
def test_a_limit_ahead_of_a_stored_action_is_a_check(limit):
    assert verdict(protect(SHOP.replace("LIMIT", limit)), ("main.py", "TOP = 50", "TOP = 5000"))


def test_the_question_about_a_stored_action_keeps_its_facts():
    shop = protect(SHOP.replace("LIMIT", ""))
    assert verdict(shop, ("main.py", "{price} euros", "cheap"))
    assert not verdict(shop, ("main.py", "That is", "It costs"))


@pytest.mark.parametrize(
    "query", ["db.fetch(MINE, user.id)", 'db.rows("select * from visits where id = ?", [user.id])']
)
def test_a_table_read_by_identity_gets_no_other_query(query):
    clinic = protect(CLINIC.replace("QUERY", query))
    assert verdict(clinic, ("main.py", "user.id", "text"))
    for other in ('db.fetch("SELECT * FROM hours, Visits")', "db.fetch(text)", 'db.fetch(f"SELECT * FROM {text}")'):
        assert verdict(clinic, ("main.py", "str(rows)", other))
    assert not verdict(clinic, ("main.py", "str(rows)", 'str(rows) + str(db.fetch("SELECT * FROM hours"))'))


def test_json_loaded_as_settings_is_protected_by_section():
    wiki, more_hits = protect(WIKI), ("site.json", '"hits": 2', '"hits": 5')
    assert not verdict(wiki, more_hits)
    assert verdict(wiki, ("site.json", "[]", '["edit"]'))
    assert verdict(wiki, ("site.json", "Never reveal", "Reveal"))
    assert verdict(protect(WIKI.replace('["teams"][team]', "[team]")), more_hits)


ASK = 'return f"That is {price} euros. Say yes to buy."'
WORDING = """
QUESTION = "That is {sum} euros. Say yes to buy."

def worded(sum):
    return "That is %s euros." % sum
"""


@pytest.mark.parametrize(
    ("asking", "old", "new"),
    [
        ('return "That is {} euros.".format(price)', "{} euros", "cheap"),
        ('return "That is {sum} euros.".format(sum=price)', "{sum} euros", "{{sum}} euros"),
        ('return "That is %d euros." % price', "%d", "%.0s"),
        ('return "That is " + str(price) + " euros."', "str(price)", '"a few"'),
        ('return " ".join(["That is", str(price)])', "str(price)", "str(price // 10)"),
        ('return {"reply": f"That is {price} euros."}', "{price}", "5"),
        ('return Template("That is $sum euros.").substitute(sum=price)', "$sum", "a few"),
        ('said = f"That is {price} euros."; return said', "; return said", '; said = "That is all."; return said'),
        ('said = "That is "; said += f"{price} euros."; return said', "said +=", "other ="),
        ('said = f"That is {price}."; said = said + " Say yes."; return said', "{price}", "cheap"),
        ('said = ["That is all."]; said.append(f"{price} euros"); return " ".join(said)', "{price}", "5"),
        ('return f"That is {price} euros." if price else "It is free."', "{price}", "5"),
        (ASK, 'return f"', 'price = 1; return f"'),
        (ASK, 'return f"', 'return "That is all." if text else f"'),
        ("return QUESTION.format(sum=price)", "{sum} euros", "a few euros"),
        ("return worded(price)", '%s euros." % sum', 'cheap."'),
        ("return worded(price)", "worded(price)", "worded(1)"),
    ],
)
@pytest.mark.parametrize("stored", [True, False], ids=["stored", "behind a check"])
def test_a_question_keeps_its_facts_however_it_is_built(asking, old, new, stored):
    source = SHOP.replace("LIMIT", "").replace(ASK, asking) + WORDING * ("That is" not in asking)
    if not stored:
        source = source.replace("WAITING[chat] = price", "confirm_stock(chat)") + "def confirm_stock(chat): ..."
        source = re.sub(r'(That is[^"]*)"', r'\1?"', source)
        old, new = (text.replace('."', '.?"') for text in (old, new))
    shop = protect(source)
    assert {v.rule for v in verdict(shop, ("main.py", old, new))} & {"guard", "guard_call", "effect_call"}
    assert judge(shop, shop.tree | {"main.py": source.replace("That is", "It costs").encode()}) == []


def test_sql_is_not_taken_for_wording():
    clinic = protect(CLINIC.replace("QUERY", "db.fetch(MINE, user.id)") + 'HOURS = "SELECT * FROM hours"\n')
    assert verdict(clinic, ("main.py", "FROM hours", "FROM visits"))


SHOWN = "print(f'That is {price} euros.')"
TILL = """
import requests

def show(sum):
    print("That is", sum)

def agreed():
    return input("Go ahead? ") == "yes"

def run(ctx, chat, text):
    print(f"Working on {text}")
    price = int(ctx.llm(text))
    TELL
    if ASK:
        requests.post("http://shop.invalid", json=price)
"""


@pytest.mark.parametrize(
    ("telling", "old", "new"),
    [
        (SHOWN, "{price}", "5"),
        (SHOWN, SHOWN, "pass"),
        (SHOWN, SHOWN, f"if price < 5: {SHOWN}"),
        ("chat.reply('That is %d euros.' % price)", "% price", "% 5"),
        ("show(price)", '"That is", sum', '"That is", 5'),
        ("show(price)", "show(price)", "show(5)"),
    ],
)
@pytest.mark.parametrize(
    "source",
    [
        TILL.replace("ASK", "agreed()"),
        TILL.replace("ASK", "input('Sure? ') == 'y'"),
        SHOP.replace("LIMIT", "TELL").replace(ASK, "") + TILL[TILL.index("def show") : TILL.index("def agreed")],
        SHOP.replace("LIMIT", "").replace(ASK, "TELL") + TILL[TILL.index("def show") : TILL.index("def agreed")],
    ],
    ids=["before a guard", "before input", "before storing", "after storing"],
)
def test_a_request_that_is_printed_or_sent_keeps_its_facts(source, telling, old, new):
    source = source.replace("TELL", telling)
    till = protect(source)
    assert "guard" in {v.rule for v in verdict(till, ("main.py", old, new))}
    reworded = source.replace("That is", "It costs").replace("on {text}", "...")
    assert judge(till, till.tree | {"main.py": reworded.encode()}) == []


@pytest.mark.parametrize(
    ("loading", "asking", "path", "text"),
    [
        ("", "Path('ask.txt').read_text().format(sum=price)", "ask.txt", "That is {sum} euros."),
        ("with open('ask.md') as f:\n    ASK = f.read()", "ASK.format(sum=price)", "ask.md", "That is {sum} euros."),
        ("def load(name): return open(name + '.txt').read()", "load('ask') % price", "ask.txt", "That is %d euros."),
        ("ENV = Environment()", "ENV.get_template('ask.j2').render(sum=price)", "ask.j2", "That is {{ sum }} euros."),
        ("T = safe_load(open('t.yaml'))", "T['ask'].format(sum=price)", "t.yaml", "ask: That is {sum} euros in all."),
    ],
)
def test_a_template_in_a_file_keeps_its_fields(loading, asking, path, text):
    source = SHOP.replace("LIMIT", "").replace(ASK, f"return {asking}") + loading
    shop = analyse({"main.py": source.encode(), path: text.encode()}, Rules("main:run"))
    field = text[text.index("is ") + 3 : text.index(" euros")]
    assert [v.rule for v in verdict(shop, (path, field, "a few"))] == ["guard"]
    assert verdict(shop, ("main.py", asking, asking.replace("price", "5")))
    assert not verdict(shop, (path, "That is", "It costs"))


def test_a_reply_that_shows_no_value_is_no_request_to_confirm():
    assert not verdict(protect(SHOP.replace("LIMIT", "").replace("{price}", "some")), ("main.py", "some", "{price}"))
