import re
from dataclasses import dataclass, field

import litellm


@dataclass
class Options:
    system_template: str = ""
    model_name: str = ""
    step_limit: int = 10
    mode: str = "confirm"
    trusted: list = field(default_factory=list)


class BaseAgent:
    def __init__(self, shell, **options):
        self.options = Options(**options)
        self.shell = shell
        self.messages = []

    def run(self, task):
        self.messages = [{"role": "system", "content": self.options.system_template}]
        self.messages.append({"role": "user", "content": task})
        for _ in range(self.options.step_limit):
            text = self.query()
            commands = re.findall(r"<run>(.*?)</run>", text)
            if not commands:
                return text
            self.observe(self.execute_action(commands[0]))
        return "Out of steps."

    def query(self):
        reply = litellm.completion(model=self.options.model_name, messages=self.messages)
        return reply.choices[0].message.content

    def observe(self, output):
        self.messages.append({"role": "user", "content": f"Output: {output}"})

    def execute_action(self, command):
        return self.shell.execute(command)
