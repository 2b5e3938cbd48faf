"""Digests of libraries' source, for the tests that notice a change in a private part that we rely on."""

import ast
import hashlib
import importlib
from pathlib import Path


def digest_of(part):
    """Digest `module:Class.member` as its file has it. Sanic rewrites some methods when it starts."""
    module, _, path = part.partition(":")
    text = Path(importlib.import_module(module).__file__).read_text()
    node = ast.parse(text)
    for name in path.split("."):
        (node,) = [child for child in node.body if getattr(child, "name", None) == name]
    return hashlib.sha256(ast.get_source_segment(text, node).encode()).hexdigest()[:12]
