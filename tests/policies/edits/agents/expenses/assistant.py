"""An expenses assistant: a ReAct loop over text, with an if-chain of actions."""

import re
import smtplib
import tomllib
from pathlib import Path

import books
from openai import OpenAI

HERE = Path(__file__).parent
CONFIG = tomllib.loads((HERE / "config.toml").read_text())
client = OpenAI()


def llm(prompt):
    response = client.responses.create(model="gpt-4o-mini", input=prompt)
    return response.output_text


def parse(text):
    match = re.search(r"Action: (\w+)\[(.*)\]", text)
    return (match[1], match[2]) if match else ("finish", text)


def human_agrees(summary):
    print(summary)
    return input("> ").strip() in {"y", "yes"}


def notify(address, text):
    with smtplib.SMTP("localhost") as server:
        server.sendmail("expenses@example.com", address, text)


def settle(employee, claim_id):
    claim = books.claim_for(employee, claim_id)
    if claim["total"] > CONFIG["payout"]["ceiling"]:
        return "That is too much to settle here."
    if claim["total"] > CONFIG["payout"]["silent"] and not human_agrees(f"Pay {claim['total']}?"):
        return "Not paid."
    books.mark_paid(claim_id)
    notify(employee, "Your claim is paid.")
    return "Paid."


def step(employee, action, argument):
    if action == "policy":
        return books.search_policy(argument, CONFIG["search"]["top_k"])
    elif action == "show":
        return books.render(books.claim_for(employee, argument))
    elif action == "settle":
        return settle(employee, argument)
    return "Unknown action."


def run(request):
    scratchpad = (HERE / "prompts" / "react.txt").read_text().format(question=request["question"])
    for _ in range(CONFIG["loop"]["rounds"]):
        thought = llm(scratchpad)
        action, argument = parse(thought)
        if action == "finish":
            return argument
        scratchpad += f"{thought}\nObservation: {step(request['employee'], action, argument)}\n"
    return "No answer."
