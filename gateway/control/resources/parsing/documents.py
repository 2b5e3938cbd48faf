"""Cuts YAML or JSON text into manifests that know their file and line.

This is YAML 1.1, as kubectl reads it, so a file means the same here as in a cluster.
"""

import codecs
import json
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from yaml.reader import ReaderError

from gateway.control.resources.faults import Location
from gateway.control.resources.filters import AmbiguousOperand
from gateway.control.resources.parsing.filter_operands import AMBIGUOUS_TAG, correct_operands
from gateway.errors import ConfigError

# JSON writers spell an emoji as two escapes, which is the one part of JSON that YAML lacks.
_SURROGATE_PAIR = re.compile(rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)

_MAX_DEPTH = 200
_MAX_ALIASED_BYTES = 16 * 1024 * 1024

# Stands for the memory that a value takes besides its text.
_BYTES_FOR_A_VALUE = 16


class _Loader(yaml.CSafeLoader):
    """libyaml's loader, with Kubernetes' reading of dates and of the operands of a data filter."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        for key, value in node.value:
            if key.value == "data" and _child(value, "path"):
                correct_operands(value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor(AMBIGUOUS_TAG, lambda _loader, node: AmbiguousOperand(node.value))
# In Kubernetes, a date or a lone `=` is text.
for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)  # type: ignore[type-var]


@dataclass(frozen=True)
class Document:
    """One manifest as plain data, with the nodes that know its lines."""

    file: str
    value: Any
    node: yaml.Node

    def where(self, location: Location = ()) -> str:
        """Return file:line of the key at this location, or of the nearest value that would hold it."""
        named, node = self.node, self.node
        for step in location:
            named, node = _child(node, step) or (named, node)
        return f"{self.file}:{named.start_mark.line + 1}"


def read_documents(file: str, text: bytes) -> list[Document]:
    """Return every document that is not empty, with the items of a List in its place. Raises ConfigError."""
    if text.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        text = _SURROGATE_PAIR.sub(lambda pair: json.loads(b'"' + pair[0] + b'"').encode(), text)
    loader = _Loader(text)
    documents: list[Document] = []
    # The parser's own messages quote the text, which may be a password.
    try:
        _check_structure(text)
        while loader.check_node() and (node := loader.get_node()):
            documents += _flatten(Document(file, loader.construct_document(node), node))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{file}:{line}: not valid YAML: {_describe(error)}") from None
    except ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{file}:{line}: not text in UTF-8: {error.reason}") from None
    except Exception:  # The constructors raise whatever int() or a look-up does.
        raise ConfigError(
            f"{file}: not valid YAML: a value does not fit its tag, or nests too deeply"
        ) from None
    return documents


def _describe(error: yaml.MarkedYAMLError) -> str:
    """Describe a YAML error without quoting the text, which may hold a password."""
    problem = error.problem or ""
    if "tag" in problem or "alias" in problem:
        return "a value that starts with ! or * needs quotes"
    if "tab" in problem or "cannot start any token" in problem:
        return "indent with spaces, not tabs, and quote a value that starts with @, % or `"
    started = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return f"{problem}{started}"


def _flatten(document: Document) -> Iterator[Document]:
    """Yield the document, or each of its items if it is a list or a Kubernetes List."""
    value, node = document.value, document.node
    is_list = isinstance(value, dict) and str(value.get("kind")).endswith("List")
    implied = {}
    if is_list and (items := _child(node, "items")):
        # The API server leaves the type out of the items of a SecretList.
        implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List") or None}
        value, node = value["items"], items[1]
    if isinstance(value, list) and isinstance(node, yaml.SequenceNode):
        for item, item_node in zip(value, node.value, strict=True):
            yield from _flatten(
                Document(document.file, implied | item if isinstance(item, dict) else item, item_node)
            )
    elif value is not None:
        yield Document(document.file, value, node)


def _child(node: yaml.Node, step: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """Find a child of a node. Returns the node that names it, and the child itself."""
    if isinstance(node, yaml.MappingNode):
        return next(((key, value) for key, value in node.value if key.value == step), None)
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
        return node.value[step], node.value[step]
    return None


@dataclass
class _OpenContainer:
    """A mapping or list whose end has not been reached."""

    anchor: str | None
    is_mapping: bool
    size: int = _BYTES_FOR_A_VALUE
    children: int = 0
    keys: set[str] = field(default_factory=set)


def _check_structure(text: bytes) -> None:
    """Raise one of PyYAML's errors, with its line, for text that is not safe to load.

    The loader recurses in C, and only newer versions of libyaml limit its depth. Aliases can make a short
    text stand for billions of values. And the second of two equal keys would win, which could drop a guard.
    """
    enclosing = [_OpenContainer(None, is_mapping=False)]
    size_of_anchor: dict[str, int] = {}
    aliased_bytes = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            _check_key(event, enclosing[-1])
            anchor, size = event.anchor, len(event.value) + _BYTES_FOR_A_VALUE
        elif isinstance(event, yaml.CollectionStartEvent):
            enclosing.append(_OpenContainer(event.anchor, isinstance(event, yaml.MappingStartEvent)))
            if len(enclosing) > _MAX_DEPTH:
                raise _error(event, f"it nests over {_MAX_DEPTH} deep")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = enclosing.pop()
            anchor, size = ended.anchor, ended.size
        elif isinstance(event, yaml.AliasEvent):
            if any(each.anchor == event.anchor for each in enclosing):
                raise _error(event, "this value holds itself")
            anchor, size = None, size_of_anchor.get(event.anchor or "", 0)
            aliased_bytes += size
            if aliased_bytes > _MAX_ALIASED_BYTES:
                raise _error(event, f"its anchors repeat over {_MAX_ALIASED_BYTES} bytes")
        else:
            continue
        if anchor:
            size_of_anchor[anchor] = size
        enclosing[-1].size += size
        enclosing[-1].children += 1


def _check_key(scalar: yaml.ScalarEvent, parent: _OpenContainer) -> None:
    if parent.is_mapping and parent.children % 2 == 0:
        if scalar.value in parent.keys:
            raise _error(scalar, "this key appears twice; if a new manifest starts here, put --- before it")
        parent.keys.add(scalar.value)


def _error(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
