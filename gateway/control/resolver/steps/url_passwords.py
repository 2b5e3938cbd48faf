"""Warns of a password in a sink's URL, since anyone who may read the resource can see it."""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from pydantic import BaseModel

from gateway.control.resolver.status import Status
from gateway.values.urls import basic_credentials_in

# Every kind of destination has a `uri`, and a CloudEventsTarget has an `endpoint`.
_URL_KEYS = ("uri", "endpoint")


def with_password_notes(status: Status, spec: BaseModel) -> Status:
    """Add a note for each URL in the resource's own spec that has a user or a password."""
    notes = (
        f"{place} holds a credential, which anyone who may read this resource can see. "
        "Keep it in a Secret, and name that in the credentials of a CloudEventsTarget."
        for place, url in _urls_in(spec, "spec")
        if "@" in url and basic_credentials_in(urlsplit(url))
    )
    return replace(status, notes=(*status.notes, *notes))


def _urls_in(part: BaseModel, place: str) -> Iterator[tuple[str, str]]:
    for name, field in type(part).model_fields.items():
        value = getattr(part, name)
        if isinstance(value, BaseModel):
            yield from _urls_in(value, f"{place}.{field.alias or name}")
        elif name in _URL_KEYS and isinstance(value, str):
            yield f"{place}.{name}", value
