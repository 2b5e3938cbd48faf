"""Validation errors, retold for the person who wrote the YAML. They never repeat a value."""

import difflib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway.errors import quoted

Location = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)

_WORDING = {
    "missing": "is required",
    "model_type": "must be a mapping",
    "dict_type": "must be a mapping",
    "list_type": "must be a list",
    "string_type": "must be text; put a number or a boolean in quotes",
    "int_type": "must be a whole number, without quotes",
    "bool_type": "must be true or false, without quotes",
    "too_short": "needs at least one entry",
    "string_too_short": "cannot be empty",
    "string_pattern_mismatch": "must be a Kubernetes name, of lower-case letters, digits and '-'",
}


class Fault(NamedTuple):
    location: Location
    message: str

    def __str__(self) -> str:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.location)
        path = path.removeprefix(".")
        return f"{path if path.isprintable() and len(path) < 200 else quoted(path)} {self.message}".strip()


class InvalidManifest(Exception):
    def __init__(self, *faults: Fault) -> None:
        super().__init__("; ".join(map(str, faults)))
        self.faults = faults


def validated(model: type[M], manifest: object) -> M:
    try:
        return model.model_validate(manifest)
    except ValidationError as error:
        raise InvalidManifest(*(_retell(model, details) for details in error.errors())) from None


def _retell(model: type[BaseModel], error: ErrorDetails) -> Fault:
    location = error["loc"]
    if error["type"] == "extra_forbidden":
        return Fault(location, f"is not a known key; {_hint(model, location)}")
    if error["type"] == "value_error":
        return Fault(location, str(error["ctx"]["error"]))
    return Fault(location, _WORDING.get(error["type"], error["msg"].replace("Input should", "must")))


def _hint(model: type[BaseModel], location: Location) -> str:
    *parents, key = (step for step in location if isinstance(step, str))
    known = list(_key_paths(model))
    siblings = [path[-1] for path in known if list(path[:-1]) == parents]
    if nearest := difflib.get_close_matches(key, siblings, n=1):
        return f"did you mean {nearest[0]!r}?"
    if home := next((path[:-1] for path in known if path[-1] == key and len(path) > 1), None):
        return f"it belongs under {'.'.join(home)}, so check the indentation"
    return f"the keys here are {', '.join(siblings)}"


def _key_paths(annotation: Any, prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            path = (*prefix, field.alias or name)
            yield path
            yield from _key_paths(field.annotation, path)
    else:
        for argument in get_args(annotation):
            yield from _key_paths(argument, prefix)
