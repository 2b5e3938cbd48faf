"""JSON Schema for an event's data. The work is bounded, whatever the schema and the data."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import msgspec

from gateway.errors import Reason, Refusal, quoted
from gateway.events import media_types
from gateway.events.event import Event

_MAX_DATA_BYTES = 1024 * 1024
# The size of the data times the number of checks that apply to one value. About 0.1 s at the worst.
_MAX_WORK = 8 * _MAX_DATA_BYTES
_MAX_CHECKS = 512
_MAX_PATTERN_BYTES = 256 * 1024
# To say why no alternative fits, the validator builds an error for each value that fails each of them.
_MAX_EXPLAINED_BYTES = 16 * 1024
# What these keywords cost, in checks, on their worst data.
# Deep arrays are compared in pairs, and huge numbers are divided exactly.
_COSTLY = {"uniqueItems": 80, "multipleOf": 128}
_ON_THE_SAME_VALUE = (
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "contentSchema",
)
_ON_ONE_MEMBER = (
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
)


class DataSchema:
    """A compiled JSON Schema, with a limit on the size of data that keeps each check short."""

    def __init__(self, text: str) -> None:
        """Compile the schema. Raises ValueError if it is invalid, or could be too costly to check."""
        # Imported here, so that a gateway with no schema does not load it.
        import jsonschema_rs

        schema = msgspec.json.decode(text)
        checks = _CheckCounter(schema).count(schema)
        if checks > _MAX_CHECKS:
            raise ValueError(f"could apply over {_MAX_CHECKS} checks to one value; simplify it")
        self._max_bytes = min(_MAX_DATA_BYTES, _MAX_WORK // checks)
        self._text = text
        self._has_alternatives = '"anyOf"' in text or '"oneOf"' in text
        self._mismatch = jsonschema_rs.ValidationError
        try:
            # This engine's time is linear in the text, as it has no look-around and no back-references.
            patterns = jsonschema_rs.RegexOptions(size_limit=_MAX_PATTERN_BYTES)
            self._validator = jsonschema_rs.validator_for(schema, offline=True, pattern_options=patterns)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            fault = str(error).partition("\n")[0][:200]
            hint = (
                "; a pattern cannot look around, refer back or repeat very often" if "regex" in fault else ""
            )
            raise ValueError(f"is not a valid JSON Schema: {fault}{hint}") from None

    def check(self, event: Event) -> None:
        """Raise Refusal unless the event's data matches. The detail repeats no value from the data."""
        if len(event.data) > self._max_bytes:
            raise Refusal(
                Reason.BODY_TOO_LARGE,
                f"Data of this type has a schema, and may be {self._max_bytes} bytes at most.",
            )
        if not media_types.is_json(event.attributes.get("datacontenttype", "application/json")):
            raise _refusal("must be JSON. Send it with the content type application/json")
        try:
            data = msgspec.json.decode(event.data)
            _check_names(event.data.decode())
            if not self._validator.is_valid(data):
                if self._has_alternatives and len(event.data) > _MAX_EXPLAINED_BYTES:
                    raise _refusal(
                        f"does not match its schema. Send under {_MAX_EXPLAINED_BYTES} bytes to be told where"
                    )
                self._validator.validate(data)
        except self._mismatch as mismatch:
            path = "".join(f"/{self._shown(step)}" for step in mismatch.instance_path)
            keyword = str(mismatch.schema_path[-1]) if mismatch.schema_path else "false"
            absent = getattr(mismatch.kind, "property", None) if keyword == "required" else None
            fault = f"it lacks {quoted(str(absent))}" if absent else f"it fails {quoted(keyword)}"
            raise _refusal(f"does not match its schema at {quoted(path or '/')}: {fault}") from None
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise _refusal("must be JSON, and this is not, or nests too deeply") from None

    def _shown(self, step: str | int) -> str:
        """Return a step of a path for a message, or * for a name that is not in the schema.

        Such a name is data, like an email address used as a key, and must not be logged.
        """
        if isinstance(step, str) and json.dumps(step, ensure_ascii=False) not in self._text:
            return "*"
        return str(step).replace("~", "~0").replace("/", "~1")


compile_schema = lru_cache(maxsize=4096)(DataSchema)


def _refusal(fault: str) -> Refusal:
    return Refusal(Reason.SCHEMA_MISMATCH, f"The data of this type {fault}.")


def _refuse_repeated_names(members: list[tuple[str, Any]]) -> None:
    if len(dict(members)) < len(members):
        raise _refusal(
            "has one name twice in an object, and a sink might read the value that was not checked"
        )


_check_names = json.JSONDecoder(object_pairs_hook=_refuse_repeated_names).decode


class _CheckCounter:
    """Counts the most checks that a schema applies to one value. References multiply them."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._counts: dict[int, int | None] = {}

    def count(self, schema: Any, depth: int = 0) -> int:
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in self._counts:
            self._counts[id(schema)] = None
            self._counts[id(schema)] = self._sum_up(schema, depth + 1) if depth < 64 else None
        total = self._counts[id(schema)]
        if total is None:
            raise ValueError("refers to itself, or nests too deeply, so its cost has no bound")
        return total

    def _sum_up(self, schema: dict[str, Any], depth: int) -> int:
        if {"$dynamicRef", "$recursiveRef"} & schema.keys() or (
            schema is not self._root and _has_own_id(schema)
        ):
            raise ValueError(
                "may use only $ref with a pointer, such as #/$defs/name, and $id only at its top"
            )
        together = [
            *_under(schema, _ON_THE_SAME_VALUE),
            *_values(schema, "dependentSchemas", "dependencies", "patternProperties"),
        ]
        together += [self._target(schema["$ref"])] if "$ref" in schema else []
        apart = [*_under(schema, _ON_ONE_MEMBER), *_values(schema, "properties")]
        patterns = [str(schema.get("pattern", "")), *map(str, _mapping(schema, "patternProperties"))]
        # A counted repeat makes a pattern's automaton large, though its text is short.
        own = (
            1
            + sum(len(each) // 16 + 16 * each.count("{") for each in patterns)
            + len(str(schema.get("enum", ""))) // 512
            + sum(cost for keyword, cost in _COSTLY.items() if schema.get(keyword))
        )
        total = (
            own
            + sum(self.count(each, depth) for each in together)
            + max((self.count(each, depth) for each in apart), default=0)
        )
        return total * 2 if {"unevaluatedItems", "unevaluatedProperties"} & schema.keys() else total

    def _target(self, reference: Any) -> Any:
        target = self._root
        try:
            first, *steps = unquote(reference).split("/")
            for step in steps:
                step = step.replace("~1", "/").replace("~0", "~")
                target = target[int(step) if isinstance(target, list) else step]
        except (LookupError, TypeError, ValueError, AttributeError):
            first = None
        if first != "#":
            raise ValueError("has a $ref that points at no part of itself; nothing is fetched")
        return target


def _has_own_id(schema: dict[str, Any]) -> bool:
    return any(isinstance(schema.get(key), str) for key in ("$id", "id"))


def _under(schema: dict[str, Any], keywords: tuple[str, ...]) -> Iterator[Any]:
    for keyword in schema.keys() & keywords:
        yield from schema[keyword] if isinstance(schema[keyword], list) else [schema[keyword]]


def _mapping(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    return schema[keyword] if isinstance(schema.get(keyword), dict) else {}


def _values(schema: dict[str, Any], *keywords: str) -> Iterator[Any]:
    return (value for keyword in keywords for value in _mapping(schema, keyword).values())
