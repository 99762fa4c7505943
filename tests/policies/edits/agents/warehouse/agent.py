import json, re
from openai import OpenAI
import store, gate
client = OpenAI()
SYSTEM = "You run the warehouse desk. Reply in JSON."
MAX_TURNS = 5

def ask(messages):
    r = client.chat.completions.create(model="gpt-4o", messages=messages, temperature=0.7)
    return r.choices[0].message.content

def parse(text):
    return json.loads(text)

def run_tool(session, name, args):
    if name == "stock":
        return store.stock(args["sku"])
    if name == "invoice":
        gate.same_org(session, args["id"])
        return store.invoice(args["id"])
    if name == "scrap":
        qty = int(args["qty"])
        if not gate.ok(f"Scrap {qty} of {args['sku']}"):
            return "left alone"
        return store.scrap(args["sku"], qty)
    if name == "reorder":
        if args["qty"] > store.CAP:
            return "too many"
        return store.reorder(args["sku"], args["qty"])
    return "unknown tool"

def answer(req):
    session = {"org": req["org"], "lang": req.get("lang", "en")}
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": req["text"]}]
    for _ in range(MAX_TURNS):
        text = ask(messages)
        step = parse(text)
        if "answer" in step:
            return step["answer"]
        out = run_tool(session, step["tool"], step["args"])
        messages.append({"role": "assistant", "content": text})
        messages.append({"role": "user", "content": f"Result: {out}"})
    return "gave up"
