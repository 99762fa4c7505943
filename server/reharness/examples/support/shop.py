"""The client of the shop's order system. In a run, world.py answers in its place."""

from typing import Any


def get_order(order_id: str) -> dict[str, Any]:
    raise NotImplementedError


def cancel_order(order_id: str) -> str:
    raise NotImplementedError


def change_delivery_day(order_id: str, day: str) -> str:
    raise NotImplementedError


def start_return(order_id: str) -> str:
    raise NotImplementedError
