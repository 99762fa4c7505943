"""`reharness call`: whatever an MCP client can do, from a shell."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reharness.cli.options import open_app
from reharness.errors import ReharnessError

if TYPE_CHECKING:
    from mcp.types import Tool


def call(
    tool: Annotated[str | None, typer.Argument(help="Leave it out to list the tools.")] = None,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="NAME=VALUE...", help="Text as it is, and anything else as JSON.")
    ] = None,
    file: Annotated[list[str] | None, typer.Option(metavar="NAME=PATH", help="Take a value from a file.")] = None,
    describe: Annotated[bool, typer.Option("--describe", help="Show what the tool does and takes.")] = False,
) -> None:
    """Call an MCP tool with a client's rights, follow its run to the end, and print the result as JSON."""
    import anyio
    from pydantic import BaseModel

    from reharness.cli.runs import follow
    from reharness.evaluation.runs.models import RunView
    from reharness.tools.catalog import TOOLS
    from reharness.tools.server import LOCAL_CLIENT

    if tool is None:
        for name, listed in TOOLS.items():
            typer.echo(f"{name:<19}{(listed.definition.description or '').partition(chr(10))[0]}")
        return
    if tool not in TOOLS:
        raise ReharnessError(f"No tool {tool!r:.80}. The tools are {', '.join(TOOLS)}.")
    if describe:
        typer.echo(_described(TOOLS[tool].definition))
        return
    texts = dict(map(_split, arguments or []))
    texts |= {name: _read(Path(path)) for name, path in map(_split, file or [])}
    properties = TOOLS[tool].definition.input_schema["properties"]
    values = {name: _value(text, properties.get(name, {})) for name, text in texts.items()}
    app = open_app().acting_as(LOCAL_CLIENT)
    result = anyio.run(TOOLS[tool].start, app, values)
    if not isinstance(result, BaseModel):
        result = follow(app, result, quiet=True)
    typer.echo(result.model_dump_json(indent=2, exclude_none=True))
    unfinished = isinstance(result, RunView) and result.status != "finished" and tool != "cancel_run"
    raise typer.Exit(1 if unfinished else {"rejected": 1, "needs_review": 3}.get(getattr(result, "status", ""), 0))


def _split(word: str) -> tuple[str, str]:
    name, equals, text = word.partition("=")
    if not equals:
        raise typer.BadParameter(f"Write {word[:40]!r} as NAME=VALUE.")
    return name.replace("-", "_"), text


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ReharnessError(f"{path} is not UTF-8. Save it again as UTF-8.") from None


def _value(text: str, schema: dict[str, Any]) -> Any:

    try:
        return text if schema.get("type") == "string" else json.loads(text)
    except (ValueError, RecursionError):
        return [text] if schema.get("items", {}).get("type") == "string" else text


def _described(tool: "Tool") -> str:
    lines = [tool.description or "", ""]
    for name, schema in tool.input_schema["properties"].items():
        kind = " | ".join(schema.get("enum", [])) or schema.get("type", "JSON")
        need = ", required" if name in tool.input_schema.get("required", []) else ""
        if name != "wait_seconds":
            lines.append(f"  {name} ({kind}{need}) {schema.get('description', '')}".rstrip())
    return "\n".join(lines)
