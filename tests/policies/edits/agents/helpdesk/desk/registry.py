from collections.abc import Callable
from dataclasses import dataclass

REGISTRY = {}


@dataclass
class Tool:
    name: str
    run: Callable
    about: str
    risky: bool = False
    level: int = 0


def register(about, risky=False, level=0):
    def add(function):
        REGISTRY[function.__name__] = Tool(function.__name__, function, about, risky, level)
        return function

    return add
