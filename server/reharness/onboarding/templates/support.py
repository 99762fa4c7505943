"""The bundled support agent, with a simulated customer and a world."""

from pathlib import Path

from reharness.core.constants import EXAMPLES
from reharness.harnesses.cases.loading import read_cases
from reharness.onboarding.templates.folder import executor_table, write_folder

SOURCE = EXAMPLES / "support"


def write_support_harness(folder: Path, model: str, api_base: str | None = None) -> None:
    executor = executor_table(model, api_base)
    settings = {
        "task": "Help a bookshop's customers with their orders. Change an order only once the customer has agreed.",
        "scorer": "contains",
        "executor": executor,
        "user": executor | {"max_turns": 3},
        "world": {"module": "world.py", "files": ["orders.json"]},
        "protect": {"passages": ["Before you cancel an order, ask the customer to confirm, and wait for a yes."]},
        "sandbox": {"tools": ["shop:get_order"]},
        "effects": [{"call": f"shop:{name}"} for name in ("cancel_order", "change_delivery_day", "start_return")],
    }
    data = {name: (SOURCE / name).read_text(encoding="utf-8") for name in ("prompt.txt", "tools.json", "orders.json")}
    write_folder(folder, "support", settings, read_cases(SOURCE / "cases.jsonl", "contains"), data)
