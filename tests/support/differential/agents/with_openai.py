import json

import openai

FUNCTION = {
    "name": "weather",
    "description": "Give a city's temperature.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}
QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}


def answer(task):
    client = openai.AzureOpenAI(api_version="2026-04-01") if task.get("azure") else openai.OpenAI()
    try:
        return globals()[task["api"]](client, task.get("stream", False), {"model": task["model"], **task["settings"]})
    except openai.APIStatusError as error:
        return {"status": error.status_code, "body": error.body}


def chat(client, stream, settings):
    def ask():
        request = {"messages": messages, "tools": [{"type": "function", "function": FUNCTION}], **settings}
        if not stream:
            return client.chat.completions.create(**request)
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    messages = [QUESTION]
    first = ask()
    messages.append(first.choices[0].message.to_dict())
    for call in messages[-1]["tool_calls"]:
        call.pop("index", None)
        call["function"].pop("parsed_arguments", None)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "4 degrees"})
    messages[1].pop("parsed", None)
    return [first.to_dict(), ask().to_dict()]


def responses(client, stream, settings, stored=False):
    def ask(**request):
        request |= {"tools": [{"type": "function", "strict": False, **FUNCTION}], **settings}
        if not stream:
            return client.responses.create(**request).to_dict()
        events = list(client.responses.create(**request, stream=True))
        items = [event.item.to_dict() for event in events if event.type == "response.output_item.done"]
        assert len(items) == len(events[-1].response.output)
        return events[-1].response.to_dict()

    first = ask(input=QUESTION["content"])
    result = {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "4 degrees"}
    if stored:
        return [first, ask(input=[result], previous_response_id=first["id"])]
    return [first, ask(input=[QUESTION, *first["output"], result])]


def stored_responses(client, stream, settings):
    return responses(client, stream, settings, stored=True)


def structured(client, stream, settings):
    schema = {"type": "object", "properties": {"celsius": {"type": "integer"}}, "required": ["celsius"]}
    form = {"type": "json_schema", "json_schema": {"name": "weather", "schema": schema}}
    reply = client.chat.completions.create(messages=[QUESTION], response_format=form, **settings)
    return json.loads(reply.choices[0].message.content)


def embeddings(client, stream, settings):
    return client.embeddings.create(input=["Oslo"], **settings).to_dict()
