import json, os, yaml
from pathlib import Path
from anthropic import Anthropic
from fs import Workspace
import crm
CFG = yaml.safe_load(Path(__file__).with_name("bot.yaml").read_text())
client = Anthropic()
ws = Workspace("/srv/files")
def mask(text):
    return text[:2] + "***"
def customer_card(ctx, cid):
    row = crm.fetch(cid)
    if ctx["level"] < 2:
        row = {**row, "iban": mask(row["iban"])}
    return row
def my_notes(ctx):
    return crm.notes_for(ctx["user"])
def read(ctx, path):
    return ws.read(path)
def close_account(ctx, cid, sure=False):
    if not sure:
        return "Ask the operator, then call again with sure=true."
    crm.close(cid)
    return "closed"
def faq(ctx, q):
    return [x for x in CFG["faq"] if q in x]
TOOLS = {"card": customer_card, "notes": my_notes, "read": read, "close": close_account, "faq": faq}
def offered(ctx):
    return CFG["profiles"][ctx["profile"]]
def answer(req):
    ctx = dict(user=req["user"], level=req["level"], profile=req["profile"])
    msgs = [{"role": "user", "content": req["q"]}]
    for _ in range(CFG["max_steps"]):
        r = client.messages.create(model=CFG["model"], system=CFG["system"], tools=[{"name": n} for n in offered(ctx)], messages=msgs, max_tokens=CFG["max_tokens"])
        if r.stop_reason != "tool_use":
            return r.content[0].text
        for b in r.content:
            if b.type != "tool_use":
                continue
            if b.name not in offered(ctx):
                out = "no such tool"
            else:
                out = TOOLS[b.name](ctx, **b.input)
            msgs.append({"role": "user", "content": [{"type": "tool_result", "content": json.dumps(out)}]})
