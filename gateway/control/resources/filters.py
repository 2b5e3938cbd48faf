"""Filters as they are written. A misspelt or empty filter is an error, since it would match everything."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from gateway.errors import quoted
from gateway.events.filters.data import TESTS_OF_NUMBERS, TESTS_OF_TEXT, path_steps
from gateway.events.filters.dialects import DIALECTS, compile_cesql
from gateway.values.fields import Model, Text, not_blank, parses_with, with_lower_case_names

_MAX_DEPTH = 20


def _attribute_names(pairs: dict[str, str]) -> dict[str, str]:
    for name in pairs:
        if not (name.isascii() and name.isalnum()):
            raise ValueError(f"has the key {quoted(name)}, but an attribute's name is letters and digits")
    return with_lower_case_names(pairs)


_Pairs = Annotated[dict[str, Text], Field(min_length=1), AfterValidator(_attribute_names)]
_Cesql = Annotated[Text, parses_with(compile_cesql)]


@dataclass(frozen=True)
class AmbiguousOperand:
    """What the YAML reader gives for a word that may not mean what it seems to. Only its resource fails."""

    text: str


def _exact_number(written: object, info: ValidationInfo) -> object:
    """Refuse a number that may have been rounded on its way here, or would be in the filter."""
    if isinstance(written, AmbiguousOperand):
        raise ValueError(
            f"is {quoted(written.text)}, which YAML does not read as text; put it in quotes, or write true, "
            "false or a number with no leading zero"
        )
    if isinstance(written, bool) or not isinstance(written, int | float):
        raise ValueError("must be a number, without quotes")
    if not abs(written) < 10**38 or (isinstance(written, float) and float(f"{written:.15g}") != written):
        raise ValueError(
            "cannot be kept exactly: a whole number may have 38 digits, and one with a point or an "
            "exponent 15 significant digits"
        )
    if abs(written) >= 2**53 and _has_been_in_a_cluster(info.context):
        raise ValueError("cannot be kept exactly in a cluster, where kubectl rounds a number from 2^53 on")
    return written


def _has_been_in_a_cluster(manifest: object) -> bool:
    metadata = manifest.get("metadata") if isinstance(manifest, dict) else None
    return isinstance(metadata, dict) and "uid" in metadata


def _scalar(written: object, info: ValidationInfo) -> object:
    if not isinstance(written, _Scalar | AmbiguousOperand | None):
        raise ValueError("must be a text, a number, true or false; to take several, list them under in")
    return written if isinstance(written, str | bool | None) else _exact_number(written, info)


_Scalar = str | bool | int | float
_Number = Annotated[int | float | None, BeforeValidator(_exact_number), not_blank()]


class DataTests(Model):
    path: Annotated[str, parses_with(path_steps)]
    """A JSON Pointer into the data, such as /order/total. The step * is any element of an array."""
    equals: Annotated[
        _Scalar | None, BeforeValidator(_scalar), not_blank("fill it in, or write in: [null] to match null")
    ] = None
    """The text, number or boolean that the value must be."""
    among: Annotated[
        Annotated[list[Annotated[_Scalar | None, BeforeValidator(_scalar)]], Field(min_length=1)] | None,
        not_blank(),
    ] = Field(None, alias="in")
    """Texts, numbers, booleans or null, of which the value must be one."""
    prefix: Annotated[Text | None, not_blank()] = None
    """The value must be a text that starts with this."""
    suffix: Annotated[Text | None, not_blank()] = None
    """The value must be a text that ends with this."""
    gt: _Number = None
    """The value must be a number greater than this."""
    gte: _Number = None
    """The value must be a number, and at least this."""
    lt: _Number = None
    """The value must be a number less than this."""
    lte: _Number = None
    """The value must be a number, and at most this."""
    exists: Annotated[bool | None, not_blank()] = None
    """Whether the path must lead to a value, which may be null, or to none."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        tests = self.model_fields_set - {"path"}
        if not tests:
            raise ValueError("needs a test: equals, in, prefix, suffix, gt, gte, lt, lte or exists")
        if self.exists is False and len(tests) > 1:
            raise ValueError("can never match, since exists: false leaves no value for its other tests")
        if tests & TESTS_OF_TEXT.keys() and tests & TESTS_OF_NUMBERS.keys():
            raise ValueError("can never match, since it tests one value both as a text and as a number")
        return self


class Filter(Model):
    exact: _Pairs | None = None
    """Attributes that must have these values."""
    prefix: _Pairs | None = None
    """Attributes that must start with these values."""
    suffix: _Pairs | None = None
    """Attributes that must end with these values."""
    all: Annotated[list["Filter"], Field(min_length=1)] | None = None
    """Filters that must all match."""
    any: Annotated[list["Filter"], Field(min_length=1)] | None = None
    """Filters of which one must match."""
    negated: "Filter | None" = Field(None, alias="not")
    """A filter that must not match."""
    cesql: _Cesql | None = None
    """A CloudEvents SQL expression that must be true."""
    sql: _Cesql | None = None
    """The same as cesql."""
    data: DataTests | None = None
    """Tests that one value in the event's JSON data must pass."""

    @model_validator(mode="after")
    def _has_one_dialect(self) -> Self:
        if len(self.model_fields_set) != 1 or getattr(self, *self.model_fields_set) is None:
            *others, last = DIALECTS
            pruned = "" if self.model_fields_set else "; if it was data, another project's CRD has removed it"
            raise ValueError(f"needs exactly one of {', '.join(others)} and {last}, with a value{pruned}")
        if self.depth > _MAX_DEPTH:
            raise ValueError(f"nests over {_MAX_DEPTH} deep")
        return self

    @cached_property
    def depth(self) -> int:
        return 1 + max(
            (part.depth for part in self.all or self.any or filter(None, [self.negated])), default=0
        )

    def plain(self) -> dict[str, Any]:
        """Return the filter as the plain data that a Plan holds."""
        if self.negated:
            return {"not": self.negated.plain()}
        if parts := self.all or self.any:
            return {"all" if self.all else "any": [part.plain() for part in parts]}
        if self.data:
            tests = self.data.model_dump(by_alias=True, exclude_unset=True)
            return {"data": json.dumps(tests, ensure_ascii=False)}
        return {"cesql": self.sql} if self.sql else self.model_dump(by_alias=True, exclude_none=True)


class AttributesFilter(Model):
    attributes: Annotated[dict[str, str], AfterValidator(_attribute_names)] | None = None
    """Attributes that must have these values. An empty value asks only that the attribute is there."""

    def plain(self) -> list[dict[str, Any]]:
        # Every value starts with the empty text.
        return [
            {"exact" if value else "prefix": {name: value}} for name, value in (self.attributes or {}).items()
        ]
