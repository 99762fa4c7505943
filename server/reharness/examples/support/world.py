"""The shop's order system. Each case gets a fresh copy, and no revision can read it."""

import json
from pathlib import Path
from typing import Any

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
orders = json.loads(Path(__file__).with_name("orders.json").read_text(encoding="utf-8"))


def state() -> dict[str, Any]:
    return orders


def get_order(order_id: str) -> dict[str, Any]:
    if order_id not in orders:
        raise LookupError(f"There is no order {order_id}. An order's id looks like BK-1234.")
    return orders[order_id]


def cancel_order(order_id: str) -> str:
    _order_that_is("processing", order_id)["status"] = "cancelled"
    return "cancelled"


def change_delivery_day(order_id: str, day: str) -> str:
    if str(day).capitalize() not in DAYS:
        raise ValueError(f"The day must be one of {', '.join(DAYS)}.")
    _order_that_is("processing", order_id)["delivery_day"] = day.capitalize()
    return "changed"


def start_return(order_id: str) -> str:
    _order_that_is("delivered", order_id)["status"] = "returning"
    return "return started"


def _order_that_is(status: str, order_id: str) -> dict[str, Any]:
    order = get_order(order_id)
    if order["status"] != status:
        raise ValueError(f"Order {order_id} is {order['status']}, and this needs one that is {status}.")
    return order
