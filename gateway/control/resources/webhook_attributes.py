"""The keys of a WebhookSource that say where its events' attributes come from."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.events.attributes import FORBIDDEN_CHARACTER, STANDARD
from gateway.plan.model import Lookup
from gateway.values.fields import Model, Text, parses_with, with_lower_case_names
from gateway.values.headers import HeaderName
from gateway.webhooks.extensions import RequestPart
from gateway.webhooks.json_pointers import steps_of
from gateway.webhooks.normalising import as_uri_reference
from gateway.webhooks.secret_names import OWN_PARAMETER
from gateway.webhooks.templates import LONGEST_VALUE, QUERY_MARK

_FOUND_IN_A_REQUEST = ("id", "type", "source", "subject", "time")
_MOST_ATTRIBUTES = 32


def _check_text(text: str) -> None:
    if FORBIDDEN_CHARACTER.search(text) or text != text.strip():
        raise ValueError("cannot hold a control character, or a space at either end")


def _check_parameter(name: str) -> None:
    if name == OWN_PARAMETER:
        raise ValueError("would pass a credential to the sink; remove that")


def _as_source(text: str | None) -> str | None:
    if text and not (text := as_uri_reference(text)):
        raise ValueError("must be a URI reference, such as /erp or https://erp.example.com")
    return text


AttributeText = Annotated[Text, Field(max_length=LONGEST_VALUE), parses_with(_check_text)]
AttributeTextOrNone = Annotated[
    AttributeText | None, BeforeValidator(lambda text: None if text == "" else text)
]
EventSource = Annotated[AttributeTextOrNone, AfterValidator(_as_source)]


class AttributeLookup(Model):
    header: HeaderName | None = None
    """The header that holds the value."""
    pointer: Annotated[str, Field(max_length=LONGEST_VALUE), parses_with(steps_of)] | None = Field(
        None, alias="json"
    )
    """A JSON Pointer to the value in the body, such as /order/id."""
    query: Annotated[Text, Field(max_length=LONGEST_VALUE), parses_with(_check_parameter)] | None = None
    """The parameter of the query that holds the value."""
    prefix: AttributeTextOrNone = None
    """Text to put before the value."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if [self.header, self.pointer, self.query].count(None) != 2:
            raise ValueError("needs one of header, json and query")
        return self

    @property
    def plan(self) -> Lookup:
        return Lookup(self.header or self.pointer or f"{QUERY_MARK}{self.query}", self.prefix or "")


def _with_legal_names(lookups: dict[str, AttributeLookup]) -> dict[str, AttributeLookup]:
    lowered = with_lower_case_names(lookups)
    if len(lowered) > _MOST_ATTRIBUTES:
        raise ValueError(f"may have {_MOST_ATTRIBUTES} entries at most")
    for name, lookup in lowered.items():
        if not (name.isascii() and name.isalnum()):
            raise ValueError(f"has the illegal name {name!r}; use only the letters a to z and digits")
        if name == "data" or (name in STANDARD and name not in _FOUND_IN_A_REQUEST):
            raise ValueError(f"cannot set {name!r}; only {', '.join(_FOUND_IN_A_REQUEST)} and extensions")
        if name == "time" and lookup.prefix:
            raise ValueError("cannot give the time a prefix")
    return lowered


Attributes = Annotated[dict[str, AttributeLookup], AfterValidator(_with_legal_names)]


class RequestExtensions(Model):
    parts: list[RequestPart] = Field(alias="from")
    """Any of method, path, host, queries and headers."""
