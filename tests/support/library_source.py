"""Reads libraries' source, for the tests that notice a change in a private part that the gateway uses."""

import ast
import hashlib
import importlib
from pathlib import Path


def digest_of(part):
    """Hash the source of `MODULE:NAME` or `MODULE:CLASS.NAME`.

    It is read from the file, because Sanic rewrites some methods when an application starts.
    """
    module, _, path = part.partition(":")
    text = Path(importlib.import_module(module).__file__).read_text()
    node = ast.parse(text)
    for name in path.split("."):
        (node,) = [child for child in node.body if getattr(child, "name", None) == name]
    return hashlib.sha256(ast.get_source_segment(text, node).encode()).hexdigest()[:12]
