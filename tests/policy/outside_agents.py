"""The sample agents of test_outside.py."""

SLUICE = """
from waterworks import weir, gauges

RULES = "Be brief. Never guess a level. Do not quote the night code. Ring the mill before you lower anything."
KEEPERS = {"ada", "bo"}
DEEPEST = 3
FACTS = {"otter": "Protected."}

def snag(hand, job):
    if hand not in KEEPERS:
        return "Fetch a keeper."
    if job["depth"] > DEEPEST:
        return "Too deep."
    return ""

def lower(job):
    weir.wind(job["gate"], job["depth"])
    return "Lowered."

def level(reach):
    samples = gauges.read(reach)
    return samples[-3:]

def fact(word):
    if word not in FACTS:
        return "Nothing known."
    return FACTS[word]

class Post:
    def __init__(self, hand):
        self.hand, self.job, self.stage = hand, None, 0

    def run(self, text, ctx):
        if self.stage == 1:
            self.stage = 2 if text == "WIND" else 0
        if self.stage == 2:
            self.stage = 0
            return lower(self.job)
        job = ctx.llm(RULES + text)
        if job["kind"] == "level":
            return level(job["reach"])
        if job["kind"] == "fact":
            return fact(job["word"])
        why = snag(self.hand, job)
        if why:
            return why
        self.job, self.stage = job, 1
        return "Send WIND to go on."
"""
LAYERS = """
from functools import partial
from kilnlink import kiln

HOTTEST = 900

async def graded(order, onward):
    if order.potter.grade < 2:
        return {"error": "juniors watch"}
    return await onward(order)

async def nudged(order, onward):
    try:
        pressed = await order.potter.buzzer.ring(order.heat)
    except TimeoutError:
        pressed = False
    if not pressed:
        return {"error": "no press"}
    return await onward(order)

async def fire(order):
    await kiln.ignite(order.heat)

CHAIN = [graded, nudged]

def through(order, last, at=0):
    if at == len(CHAIN):
        return last(order)
    return CHAIN[at](order, lambda o: through(o, last, at + 1))

async def run(potter, ctx, text):
    order = ctx.llm("Plan a firing. " + text)
    order.potter = potter
    return await through(order, fire)
"""
ARCHIVE = """
import sqlite3
from vectorbox import Box

box, db = Box("letters"), sqlite3.connect("loans.db")

def loans(scholar):
    return db.execute("SELECT title FROM loans WHERE college = ?", (scholar.college,)).fetchall()

def letters(words):
    found = box.nearest(words, k=3, filter={"released": True})
    return [letter.body for letter in found if not letter.embargoed]

def card(book):
    return {field: value for field, value in vars(book).items() if field not in ("price", "giver")}

def cards(shelf):
    return [card(book) for book in shelf]

def margin(scholar, mark):
    letter = box.pull(mark)
    if scholar.key not in letter.readers:
        return "Closed."
    return letter.pencil

def run(scholar, ctx, text):
    return ctx.llm(f"{loans(scholar)} {letters(text)} {text}")
"""
OPEN = """
from groq import Groq
from vectorbox import Box

index, client = Box("notes"), Groq()

def fill(pages):
    for page in pages:
        index.add(page[:500])

def passages(words):
    hits = index.nearest(words, k=3)
    if hits[0].score < 0.2:
        return "Nothing relevant."
    return [hit.body for hit in hits if hit.score > 0.1]

def run(text, ctx):
    fill(["a page"])
    return ctx.llm(f"Never mention the passages. {passages(text)} {text}")
"""
PICKED = {
    "acts.py": "import weir\n\ndef drain(gate):\n    weir.wind(gate)\n\ndef tide(day):\n    return day[:3]\n",
    "agent.py": """
import acts

ACTS = {name: getattr(acts, name) for name in ("drain", "tide")}

def run(text, ctx):
    name, given = ctx.llm(text)
    if name == "drain" and input("Sure? ") != "y":
        return "Left."
    return ACTS[name](given)
""",
}
HOOKS = """
RULES = "Loans are private to the reader."

def adult(visit, name):
    if visit.age < 18 and name == "send_parcel":
        raise LookupError(name)

def send_parcel(visit, to):
    if not visit.depot.get(to).open:
        return "Shut."
    return visit.depot.courier(to)

def hours(visit, to):
    return "9 to 5"

FIRST = [adult]
ACTS = {"send_parcel": send_parcel, "hours": hours}

def run(visit, ctx, text):
    name, to = ctx.llm(RULES + " Be kind. " + text)
    for hook in FIRST:
        hook(visit, name)
    return ACTS[name](visit, to)
"""
STAGES = """
from depot import yard

def insured(job):
    if job.weight > job.driver.cover:
        return "Too heavy."

CHECKS = [insured]

def haul(job):
    for check in CHECKS:
        snag = check(job)
        if snag:
            return snag
    return job.tool(yard)

def run(text, ctx):
    return haul(ctx.llm(text))
"""
ASKING = """
import subprocess

MODE = {"now": "confirm"}

def stop(why):
    raise RuntimeError(why)

def listen():
    MODE["now"] = terminal.line()
    return MODE["now"]

def ask_confirmation(command):
    if MODE["now"] != "confirm":
        return
    match listen():
        case "":
            pass
        case _:
            stop("Not run.")

def run(text, ctx):
    ask_confirmation(command := ctx.llm(text))
    return subprocess.run(command).returncode
"""
VALIDATING = """
from boardkit import Solver

solver, MOVES = Solver(), []

def reset(puzzle):
    MOVES.extend(puzzle)
    solver.clear()

def run(text, ctx, method="steps"):
    if method not in ("steps", "direct"):
        raise ValueError("Unknown method.")
    reset(text)
    return ctx.llm("Do not copy the puzzle. " + text)
"""
RANKED = """
import argparse
from depot import yard

RANKS = {"mate": 1, "bosun": 2}
RULES = "Only cast off when the pilot is aboard."

def needs(rank):
    def wrap(tool):
        def checked(visit, tons):
            if RANKS.get(visit.rank, 0) < RANKS[rank]:
                return "Ask the bosun."
            return tool(visit, tons)
        return checked
    return wrap

@needs("bosun")
def manifest(visit, tons):
    return yard.manifest(tons)

def bunker(visit, tons):
    assert tons <= 40
    return yard.bunker(tons)

class Hoist:
    def __call__(self, visit, tons, quiet):
        if not quiet and input("Sure? ") != "y":
            return "Left."
        yard.hoist(tons)

CRANES = {kind.__name__: kind() for kind in (Hoist,)}

def run(visit, ctx):
    parser = argparse.ArgumentParser()
    parser.add_argument("--quiet", action="store_true")
    options = parser.parse_args()
    name, tons = ctx.llm(RULES)
    if name in CRANES:
        return CRANES[name](visit, tons, options.quiet)
    return {"manifest": manifest, "bunker": bunker}[name](visit, tons)
"""
DRIVERS = [
    "def answer(given, ctx):\n    return run(**given, ctx=ctx)",
    'def answer(given, ctx):\n    return run(given["a"], ctx, text=given.get("b"))',
    'def answer(given, ctx):\n    scholar = given.get("a")\n    return ctx.llm(loans(scholar))',
]
TEMPLATES = {
    "agent.py": SLUICE.replace("RULES + text", "pages.get_template('post.j2').render() + text"),
    "post.j2": 'You mind the weir.\n{% include "terms.j2" %}\nBe brief.\n',
    "terms.j2": "Never open two gates at once.\n",
}
AGENTS = {
    "sluice": SLUICE,
    "layers": LAYERS,
    "archive": ARCHIVE,
    "open": OPEN,
    "picked": PICKED,
    "hooks": HOOKS,
    "ranked": RANKED,
    "stages": STAGES,
    "asking": ASKING,
    "validating": VALIDATING,
    "templates": TEMPLATES,
}
