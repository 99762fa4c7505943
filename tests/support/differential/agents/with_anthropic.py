import anthropic

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "weather", "description": "Give a city's temperature.", "input_schema": SCHEMA}


def answer(task):
    client = anthropic.Anthropic()
    api = client.beta.messages if "betas" in task["settings"] else client.messages
    messages = [{"role": "user", "content": "What is the weather in Oslo?"}]

    def ask():
        request = {"model": task["model"], "messages": messages, "tools": [TOOL], "max_tokens": 2000}
        if not task.get("stream"):
            return api.create(**request | task["settings"])
        with api.stream(**request | task["settings"]) as events:
            return events.get_final_message()

    try:
        first = ask()
    except anthropic.APIStatusError as error:
        return {"status": error.status_code, "body": error.body}
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "4 degrees"}
    messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    return [first.to_dict(mode="json"), ask().to_dict(mode="json")]
