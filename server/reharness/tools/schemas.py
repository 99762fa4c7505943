"""JSON Schemas that every client understands: several strip `$ref` or fail on a union with null."""

from typing import Any, Literal

from pydantic import BaseModel


def flat_schema(model: type[BaseModel], mode: Literal["validation", "serialization"]) -> dict[str, Any]:
    """Inline a model's schema. An optional argument loses its null, since it can be left out; a result does not."""
    schema = model.model_json_schema(mode=mode)
    definitions = schema.pop("$defs", {})

    def flatten(node: dict[str, Any]) -> dict[str, Any]:
        node = dict(node)
        node |= {key: value for key, value in definitions.get(node.pop("$ref", "")[8:], {}).items() if key not in node}
        node.pop("title", None)
        if mode == "serialization" or node.get("default") is None:
            node.pop("default", None)
        if mode == "validation":
            options = [option for option in node.pop("anyOf", []) if option != {"type": "null"}]
            if options:
                return flatten(node | options[0]) if len(options) == 1 else node
        for key in ("items", "additionalProperties"):
            if isinstance(node.get(key), dict):
                node[key] = flatten(node[key])
        for key in ("anyOf", "prefixItems"):
            if key in node:
                node[key] = [flatten(option) for option in node[key]]
        if "properties" in node:
            node["properties"] = {name: flatten(field) for name, field in node["properties"].items()}
        return node

    return flatten(schema)
