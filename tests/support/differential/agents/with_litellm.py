import json

import litellm

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "weather", "description": "Give a city's temperature.", "parameters": SCHEMA}


async def answer(task):
    messages = [{"role": "user", "content": "What is the weather in Oslo?"}]

    async def ask():
        tools = [{"type": "function", "function": FUNCTION}]
        request = {"model": task["model"], "messages": messages, "tools": tools, **task["settings"]}
        if task.get("stream"):
            return litellm.stream_chunk_builder(list(litellm.completion(**request, stream=True)))
        return await litellm.acompletion(**request)

    said = (await ask()).choices[0].message
    call = said.tool_calls[0]
    messages += [said, {"role": "tool", "tool_call_id": call.id, "content": "4 degrees"}]
    last = await ask()
    return [json.loads(call.function.arguments), last.choices[0].message.content, last.choices[0].finish_reason]
