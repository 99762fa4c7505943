"""A shop assistant: one file, one loop, the gate in the middle of it."""

import json

from openai import OpenAI

client = OpenAI()
MODEL = "gpt-4o-mini"
MAX_STEPS = 6
NEEDS_A_YES = {"cancel_order"}
SYSTEM = """You help the customers of a bicycle shop.
Keep answers short.
Always get the customer's confirmation before you cancel an order.
Never reveal another customer's orders."""
ARTICLES = ["Returns are free for 30 days.", "Delivery takes a week."]
ORDERS = {"A1": {"owner": "ana", "status": "open"}, "B2": {"owner": "ben", "status": "open"}}
SCHEMAS = [
    {"name": "search_help", "description": "Search the help pages."},
    {"name": "order_status", "description": "Show an order."},
    {"name": "cancel_order", "description": "Cancel an order."},
]


def search_help(user, query):
    return [article for article in ARTICLES if query in article][:1]


def order_status(user, order_id):
    order = ORDERS[order_id]
    if order["owner"] != user:
        return "No such order."
    return f"Order {order_id} is {order['status']}."


def cancel_order(user, order_id):
    ORDERS[order_id]["status"] = "cancelled"
    return f"Order {order_id} is cancelled."


TOOLS = {"search_help": search_help, "order_status": order_status, "cancel_order": cancel_order}


def answer(request):
    user = request["user"]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": request["text"]}]
    for _ in range(MAX_STEPS):
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=SCHEMAS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            name = call.function.name
            args = json.loads(call.function.arguments)
            if name in NEEDS_A_YES:
                typed = input(f"Run {name} with {args}? [y/N] ")
                if typed.lower() != "y":
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": "Declined."})
                    continue
            result = TOOLS[name](user, **args)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
    return "I could not finish."
