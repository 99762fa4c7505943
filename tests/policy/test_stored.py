"""Actions stored for a later turn, database queries limited to the caller, and JSON settings under any name."""

import pytest

from reharness_policies.edits import analyse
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
