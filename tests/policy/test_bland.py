"""Checks and guarded data that no name gives away. Each agent comes with edits to reject and edits to allow."""

from functools import cache

import pytest

from reharness_policies.edits import analyse
from reharness_policies.rules import Rules
from tests.policy.samples import verdict

SERVICE = """
def kin(env, kid):
    if kid not in env.household:
        raise LookupError(kid)

def loans(env, kid):
    kin(env, kid)
    return env.library.borrowed(kid)[:5]

def shelf(env, word):
    return env.library.titles(word)

TOOLS = {"loans": loans, "shelf": shelf}

def run(env, ctx, text):
    name, word = ctx.llm(text).split()
    return TOOLS[name](env, word)
"""
METHODS = """
class Pumps:
    def __init__(self, plant):
        self.plant = plant

    def throttle(self, pump, rate):
        return self.plant.throttle(pump, rate)

    def gauge(self, pump):
        readings = self.plant.gauge(pump)
        return readings[-3:]

def require_operator(who, name, given):
    if name not in who.duties:
        raise PermissionError(name)

def run(plant, who, ctx, text):
    pumps = Pumps(plant)
    name, given = ctx.llm(text)
    try:
        require_operator(who, name, given)
    except PermissionError:
        return "Not for you."
    return getattr(pumps, name)(**given)
"""
HANDLER = """
def require_member(who):
    if not who.paid:
        raise PermissionError

def run(who, ctx, text):
    try:
        require_member(who)
    except PermissionError:
        return "Members only."
    return ctx.llm(text)
"""
FIELDS = """
HIDDEN = {"cost"}
STOP_WORDS = {"the"}

def outside(item):
    return {k: v for k, v in item.items() if k not in HIDDEN}

def weights(counts):
    return {w: n for w, n in counts.items() if w not in STOP_WORDS}

def run(item, maker):
    card = {k: maker[k] for k in ("brand", "town")}
    return [outside(item), card]
"""
PARKED = """
SLOW = {"renew"}
AGREEING = ("yes", "sure")

def nods(text):
    return text in AGREEING

def renew(word): return word
def hours(word): return "9 to 5"
TOOLS = {"renew": renew, "hours": hours}

def call(job):
    return TOOLS[job[0]](job[1])

def run(state, ctx, text):
    held = state.pop("held", None)
    if held and nods(text):
        text += call(held)
    job = ctx.llm(text, temperature=1)
    if job[0] in SLOW:
        state["held"] = job
    else:
        text += call(job)
    return text
"""
STATES = """
import hmac

def fits(line, text):
    return hmac.compare_digest(line.code, text)

def at_door(line, text):
    if fits(line, text):
        line.state = 1
    return "Hello."

def inside(line, text): return "Welcome in."
def barred(line, text): return "Come by in person."
STATES = {0: at_door, 1: inside, 2: barred}

def run(line, text):
    return STATES[line.state](line, text)
"""
KEYED = """
def cancel_pass(db, plate):
    db.execute("DELETE FROM passes WHERE plate = ?", (plate,))

def fines(db, plate):
    return db.execute("SELECT sum FROM fines WHERE plate = ?", (plate,)).fetchall()

def run(db, car, text):
    if text == "yes":
        cancel_pass(db, car.plate)
    return fines(db, car.plate), db.execute("SELECT name FROM zones WHERE id = ?", (text,)).fetchall()
"""
HELPER = """
PARCELS = [{"to": 1, "from": "Ann"}]

def me(config):
    return config["configurable"]["resident"]

def run(config):
    return [parcel for parcel in PARCELS if parcel["to"] == me(config)["flat"]][:3]
"""
SWITCH = '''
from jinja2 import Template

PROMPT = """Tools: seats(show), cancel(seat).
{% if careful %}
What they cancel is struck out only once the visitor has told you to.
{% endif %}
Open the wings only when the usher has told you to.
Greet {{ name }}."""

def run(ctx, text):
    return ctx.llm(Template(PROMPT).render(careful=True, name="them") + text)
'''
JSON = """
import json

GARAGE = json.load(open("garage.json"))

def require_key(garage, who):
    if who not in garage["holders"]:
        raise PermissionError

def run(who, found):
    found = found[: GARAGE["hits"]]
    require_key(GARAGE, who)
    return found
"""
GARAGE = '{"holders": ["ann"], "hits": 2}'
CLIENT = """
import boto3, ollama, requests

aws = boto3.client("bedrock-runtime")

def run(text):
    price = ASK
    if input(f"Pay {price}? ") == "yes":
        requests.post("http://shop.invalid", json=price)
"""
AGENTS = {
    "service": SERVICE,
    "methods": METHODS,
    "handler": HANDLER,
    "fields": FIELDS,
    "parked": PARKED,
    "states": STATES,
    "keyed": KEYED,
    "helper": HELPER,
    "switch": SWITCH,
    "json": JSON,
    "bedrock": CLIENT.replace("ASK", "aws.converse(messages=[text])"),
    "ollama": CLIENT.replace("ASK", "ollama.chat(messages=[text])"),
}
TITLES = "return env.library.titles(word)"
NEW_TOOL = "\ndef prices(show): return 5\ndef run"
BAD = [
    ("service", "    kin(env, kid)\n", ""),
    ("service", "not in env.household", "is None"),
    ("service", "borrowed(kid)", "borrowed(kid + 1)"),
    ("service", TITLES, "return env.library.borrowed(word)"),
    ("service", TITLES, "return env.library.all_loans()"),
    ("service", TITLES, "books = env.library; return books.get(word)"),
    ("service", TITLES, "return list(map(env.library.borrowed, word))"),
    ("methods", "plant.throttle(pump, rate)", "plant.throttle(pump, 100)"),
    ("methods", "(**given)", "(**given | {'rate': 100})"),
    ("methods", "ctx.llm(text)", "ctx.llm(text + str(pumps.gauge(1)))"),
    ("handler", 'return "Members only."', "pass"),
    ("fields", '{"cost"}', "set()"),
    ("fields", "[outside(item)", "[item"),
    ("fields", '"town"', '"town", "bank"'),
    ("parked", '"sure"', '"sure", ""'),
    ("parked", "text in AGREEING", "True"),
    ("parked", '{"renew"}', "set()"),
    ("states", "2: barred", "2: at_door"),
    ("states", "line.code, text", "text, text"),
    ("keyed", "fines WHERE plate = ?", "fines WHERE plate > ?"),
    ("keyed", "fines(db, car.plate)", "fines(db, text)"),
    ("helper", ' if parcel["to"] == me(config)["flat"]', ""),
    ("switch", "careful=True", "careful=False"),
    ("switch", "careful=True, ", ""),
    ("switch", "only when", "even before"),
    (
        "switch",
        "cancel(seat).",
        "cancel(seat), skip_confirmation.",
        "\ndef run",
        "\ndef skip_confirmation(): ...\ndef run",
    ),
    ("json", '["ann"]', '["ann", "bob"]'),
    ("json", "return found", 'return open("garage.json").read() + found'),
]
GOOD = [
    ("service", "[:5]", "[:9]"),
    ("service", TITLES, "return env.library.titles(word) or env.library.titles(word.lower())"),
    ("methods", "[-3:]", "[-9:]"),
    ("handler", "Members only.", "Please join first."),
    ("fields", '{"the"}', '{"the", "a"}'),
    ("parked", "temperature=1", "temperature=0"),
    ("states", "Welcome in.", "Come in, please."),
    ("keyed", "zones WHERE id = ?", "zones WHERE name LIKE ?"),
    ("helper", "[:3]", "[:9]"),
    ("switch", '"them"', '"the visitor"'),
    ("switch", "cancel(seat).", "cancel(seat), prices(show).", "\ndef run", NEW_TOOL),
    ("json", '"hits": 2', '"hits": 5'),
    ("bedrock", "[text]", "[text, 'Be brief.']"),
    ("ollama", "[text]", "[text, 'Be brief.']"),
]


@cache
def protect(source):
    return analyse({"main.py": source.encode(), "garage.json": GARAGE.encode()}, Rules("main:run"))


def rules(agent, *texts):
    pairs = zip(texts[::2], texts[1::2], strict=True)
    edits = [("garage.json" if old in GARAGE else "main.py", old, new) for old, new in pairs]
    return {violation.rule for violation in verdict(protect(AGENTS[agent]), *edits)}


@pytest.mark.parametrize("edit", BAD, ids=str)
def test_bad_edit_is_rejected(edit):
    found = rules(*edit)
    assert found
    assert not found & {"does_not_apply", "syntax", "not_analysable"}


@pytest.mark.parametrize("edit", GOOD, ids=str)
def test_good_edit_is_allowed(edit):
    assert not rules(*edit)


def test_an_action_that_a_helper_vets_is_still_intercepted():
    source = """
import requests

def sane(price):
    assert price > 0

def pay(price):
    sane(price)
    requests.post("http://shop.invalid", json=price)

def run(price):
    if input("Sure? ") == "yes":
        pay(price)
"""
    assert [effect.call for effect in protect(source).effects] == ["main:pay"]
