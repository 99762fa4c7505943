"""Turns templates into pages, in which whatever others wrote stays visible text."""

import json
import os
from pathlib import Path
from typing import Any

import regex
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from reharness.core.visible import visible
from reharness.promotion.review_report import when
from reharness.promotion.watch_measures import cells_of
from reharness_policies.promotion.gates import amount

HERE = Path(__file__).parent
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
MAX_FIELD = 20_000
LEAD_IN = 300  # characters shown ahead of a difference
RIGHT_TO_LEFT = regex.compile(r"([\p{bc=R}\p{bc=AL}](?: *[\p{bc=R}\p{bc=AL}\p{bc=NSM}])*)")


def as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return text.replace("\r\n", "\n")


def excerpt(value: object, other: object = None) -> str:
    """Shorten a long value. Where it differs from the other side's only beyond the cut, show that place."""
    text, twin = as_text(value), as_text(other)
    shared = len(os.path.commonprefix([text, twin])) if text != twin else 0  # noqa: RUF071
    start = shared - LEAD_IN if shared > MAX_FIELD - LEAD_IN and max(len(text), len(twin)) > MAX_FIELD else 0
    head = f"[{start} characters that both sides share] " if start else ""
    rest = len(text) - start - MAX_FIELD
    return head + text[start : start + MAX_FIELD] + (f" [{rest} more characters]" if rest > 0 else "")


def isolated(line: str) -> Markup:
    """Let each run of right-to-left words read in its own direction, and move nothing else on the line."""
    parts = RIGHT_TO_LEFT.split(visible(line))
    return Markup().join(Markup("<bdi>%s</bdi>") % part if n % 2 else part for n, part in enumerate(parts))


TEMPLATES = Environment(
    loader=FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
)
TEMPLATES.filters |= {"amount": amount, "when": when, "text": as_text, "excerpt": excerpt, "isolated": isolated}
TEMPLATES.filters["cells"] = cells_of


def render(template: str, status: int = 200, /, **content: Any) -> Response:
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(content), status, HEADERS)
