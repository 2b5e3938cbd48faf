"""A plain webhook, as the decoder gets it."""

from collections.abc import Mapping
from typing import NamedTuple


class Webhook(NamedTuple):
    """A request that has passed its source's credentials."""

    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes
    signed_id: str | None = None
    """If its signature covers a timestamp, the id that it covers too, or "" for none."""
    payload: bytes | None = None
    """The JSON in a form's field `payload`, which is then the event's data in place of the body."""
