"""Filters as they are written. A misspelt or empty filter is an error, since it would match everything."""

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from gateway.errors import quoted
from gateway.events.filters.dialects import DIALECTS, compile_cesql
from gateway.values.fields import Model, Text, parses_with, with_lower_case_names

_MAX_DEPTH = 20


def _attribute_names(pairs: dict[str, str]) -> dict[str, str]:
    for name in pairs:
        if not (name.isascii() and name.isalnum()):
            raise ValueError(f"has the key {quoted(name)}, but an attribute's name is letters and digits")
    return with_lower_case_names(pairs)


_Pairs = Annotated[dict[str, Text], Field(min_length=1), AfterValidator(_attribute_names)]
_Cesql = Annotated[Text, parses_with(compile_cesql)]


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

    @model_validator(mode="after")
    def _has_one_dialect(self) -> Self:
        if len(self.model_fields_set) != 1 or getattr(self, *self.model_fields_set) is None:
            *others, last = DIALECTS
            raise ValueError(f"needs exactly one of {', '.join(others)} and {last}, with a value")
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
        return {"cesql": self.sql} if self.sql else self.model_dump(by_alias=True, exclude_none=True)


class AttributesFilter(Model):
    attributes: Annotated[dict[str, str], AfterValidator(_attribute_names)] | None = None
    """Attributes that must have these values. An empty value asks only that the attribute is there."""

    def plain(self) -> list[dict[str, Any]]:
        # Every value starts with the empty text.
        return [
            {"exact" if value else "prefix": {name: value}} for name, value in (self.attributes or {}).items()
        ]
