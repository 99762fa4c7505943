from pathlib import Path

import yaml

from .careful import CarefulAgent
from .shell import Shell


def solve(task):
    config = yaml.safe_load((Path(__file__).parent / "config" / "default.yaml").read_text())
    agent = CarefulAgent(Shell(), **config["agent"])
    return agent.run(task)
