import re

from .base import BaseAgent


class CarefulAgent(BaseAgent):
    def execute_action(self, command):
        if self.should_ask(command) and input(f"{command}\nEnter to proceed: ").strip():
            return "The user declined."
        return super().execute_action(command)

    def should_ask(self, command):
        return self.options.mode == "confirm" and not any(re.match(rule, command) for rule in self.options.trusted)
