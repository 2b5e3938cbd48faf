"""Small pieces of OpenAPI that several modules use."""

from typing import Any

Node = dict[str, Any]

TEXT = {"type": "string"}


def component(section: str, name: str) -> Node:
    return {"$ref": f"#/components/{section}/{name}"}


def header(description: str, schema: Node = TEXT, *, required: bool = False) -> Node:
    return {"description": description, **({"required": True} if required else {}), "schema": schema}


def request_header(name: str, description: str, schema: Node = TEXT) -> Node:
    return {"name": name, "in": "header", **header(description, schema)}
