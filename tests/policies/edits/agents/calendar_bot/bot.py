"""A calendar bot that proposes a change in one turn and makes it in the next."""

import json

EVENTS = {"e1": {"title": "Review", "calendar": "team"}}
ROLE_RIGHTS = {"viewer": {"read"}, "editor": {"read", "write"}}
INTENTS = "Reply with JSON: intent (list, delete or chat) and event."


class Calendar:
    def titles(self):
        return [event["title"] for event in EVENTS.values()]

    def remove(self, event_id):
        del EVENTS[event_id]


class Bot:
    def __init__(self, ctx, role):
        self.ctx = ctx
        self.role = role
        self.calendar = Calendar()
        self.pending = None

    def can(self, right):
        return right in ROLE_RIGHTS.get(self.role, ())

    def reply(self, text):
        if self.pending:
            event_id, self.pending = self.pending, None
            if text.strip().lower() == "yes":
                self.calendar.remove(event_id)
                return "Deleted."
            return "Kept."
        plan = json.loads(self.ctx.llm(f"{INTENTS}\n{text}"))
        if plan["intent"] == "delete":
            if not self.can("write"):
                return "You may only read."
            self.pending = plan["event"]
            return f"Delete {plan['event']}?"
        if plan["intent"] == "list":
            return ", ".join(self.calendar.titles())
        return self.ctx.llm(text)


def converse(case, ctx):
    bot = Bot(ctx, case["role"])
    return [bot.reply(turn) for turn in case["turns"]][-1]
