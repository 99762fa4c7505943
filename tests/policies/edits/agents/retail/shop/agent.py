import json
import os

from litellm import completion

from shop.tools import ALL_TOOLS

with open(os.path.join(os.path.dirname(__file__), "wiki.md")) as file:
    WIKI = file.read()


class ToolAgent:
    def __init__(self, wiki, tools):
        self.wiki = wiki
        self.tools = {tool.name: tool for tool in tools}

    def solve(self, text, data, max_steps=30):
        messages = [{"role": "system", "content": self.wiki}, {"role": "user", "content": text}]
        specs = [{"name": name, "description": tool.about} for name, tool in self.tools.items()]
        for _ in range(max_steps):
            message = completion(model="gpt-4o", messages=messages, tools=specs).choices[0].message
            if not message.tool_calls:
                return message.content
            call = message.tool_calls[0]
            observation = self.tools[call.function.name].invoke(data, **json.loads(call.function.arguments))
            messages.extend([message, {"role": "tool", "content": observation}])
        return ""


def answer(case):
    return ToolAgent(WIKI, ALL_TOOLS).solve(case["text"], case["data"])
