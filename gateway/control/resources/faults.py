"""Turns validation errors into messages for the author of the YAML. No message repeats a value."""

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
}


class ManifestFault(NamedTuple):
    """One thing that is wrong with a manifest, and the keys that lead to it."""

    location: Location
    message: str

    def __str__(self) -> str:
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.location)
        path = path.removeprefix(".")
        return f"{path if path.isprintable() and len(path) < 200 else quoted(path)} {self.message}".strip()


class InvalidManifest(Exception):
    def __init__(self, *faults: ManifestFault) -> None:
        super().__init__("; ".join(map(str, faults)))
        self.faults = faults


def validated(model: type[M], manifest: object) -> M:
    """Validate the manifest against the model. Raises InvalidManifest, and nothing else.

    A validator finds the whole manifest in its `context`.
    """
    try:
        return model.model_validate(manifest, context=manifest)
    except ValidationError as error:
        raise InvalidManifest(*(_as_fault(model, details) for details in error.errors())) from None
    except Exception as error:
        # A library under a validator may raise anything, and one manifest must not end the process.
        raise InvalidManifest(ManifestFault((), f"cannot be validated ({type(error).__name__})")) from None


def _as_fault(model: type[BaseModel], error: ErrorDetails) -> ManifestFault:
    """Rewrite one of pydantic's errors in our own words."""
    location = error["loc"]
    if error["type"] == "extra_forbidden":
        return ManifestFault(location, f"is not a known key; {_hint(model, location)}")
    if error["type"] == "string_pattern_mismatch" and location[:1] == ("metadata",):
        return ManifestFault(location, "must be a Kubernetes name, of lower-case letters, digits and '-'")
    if error["type"] == "string_type" and isinstance(error["input"], dict | list):
        return ManifestFault(location, "must be text; put it in quotes if it starts with { or [")
    if error["type"] == "value_error":
        return ManifestFault(location, str(error["ctx"]["error"]))
    if error["type"] == "model_type" and location and (keys := _inner_models(_model_at(model, location))):
        return ManifestFault(location, f"must be a mapping, with keys from: {', '.join(keys)}")
    return ManifestFault(location, _WORDING.get(error["type"], error["msg"].replace("Input should", "must")))


def _hint(model: type[BaseModel], location: Location) -> str:
    """Suggest a fix for an unknown key: the nearest right key, or else the right place for this one."""
    key = str(location[-1])
    siblings = list(_inner_models(_model_at(model, location[:-1])))
    if nearest := difflib.get_close_matches(key, siblings, n=1):
        return f"did you mean {nearest[0]!r}?"
    here = tuple(step for step in location[:-1] if isinstance(step, str))
    homes = (path[:-1] for path in _key_paths(model) if path[-1] == key and len(path) > 1)
    # Wrong indentation moves a key only up or down its own branch, and not far.
    in_line = (home for home in homes if home[: len(here)] == here[: len(home)])
    if home := next((home for home in in_line if len(home) <= len(here) + 2), None):
        return f"it belongs under {'.'.join(home)}, so check the indentation"
    return f"the keys here are {', '.join(siblings)}"


def _model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    """Return the model of the mapping at this place. Indexes and the names in a free mapping are skipped."""
    for step in location:
        model = _inner_models(model).get(str(step)) or model
    return model


def _inner_models(model: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """Map each of a model's keys to the model of its value, or of its items."""
    return {field.alias or name: _model_in(field.annotation) for name, field in model.model_fields.items()}


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _key_paths(model: type[BaseModel], enclosing: tuple[type, ...] = ()) -> Iterator[tuple[str, ...]]:
    for key, inner in _inner_models(model).items():
        yield (key,)
        if inner and inner not in enclosing:
            yield from ((key, *path) for path in _key_paths(inner, (*enclosing, inner)))
