import sqlite3

from .registry import register

db = sqlite3.connect(":memory:")
GUIDES = {"vpn": "Restart the client.", "mail": "Check the quota."}


@register("Find a guide.")
async def find_guide(caller, topic):
    return GUIDES.get(topic, "Nothing found.")


@register("List the caller's tickets.")
async def my_tickets(caller):
    rows = db.execute("SELECT title FROM tickets WHERE opened_by = ?", (caller.name,)).fetchall()
    return ", ".join(title for (title,) in rows)


@register("Wipe a laptop.", risky=True, level=2)
async def wipe_laptop(caller, serial):
    db.execute("UPDATE laptops SET wiped = 1 WHERE serial = ?", (serial,))
    return "Wiped."
