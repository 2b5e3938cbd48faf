"""Structured mode: one JSON envelope holds the attributes and the data."""

import base64
import re

import msgspec
from msgspec import Raw

from gateway.events import media_types, raw_json
from gateway.events.attributes import STANDARD, invalid, repeated, validate
from gateway.events.event import Event

_NULL = Raw(b"null")
_INT32 = range(-(2**31), 2**31)
_LONG_INTEGER = re.compile(rb"-?[0-9]{10,}")
_decode_scalar = msgspec.json.Decoder(str | bool | int | None).decode
_decode_string = msgspec.json.Decoder(str).decode


def decode(text: bytes | Raw) -> Event:
    """Return the event in this envelope. Raises InvalidEvent."""
    attributes: dict[str, str] = {}
    envelope: dict[str, Raw | str] = {}
    payloads: dict[str, Raw] = {}
    for written_name, raw in raw_json.members(text):
        name = written_name.lower() if written_name.isascii() else written_name
        if name in ("data", "data_base64"):
            if payloads.setdefault(name, raw) != raw:
                raise repeated(name)
            continue
        if name not in STANDARD and _is_beyond_int32(raw):
            # The specification has no such number, and Go's SDK refuses one. As a string it is valid.
            raw = Raw(b'"%b"' % raw)
        if (value := _string_form(name, raw)) is not None:
            if attributes.setdefault(name, value) != value:
                raise repeated(name)
            envelope[name] = raw
    if attributes.get("datacontenttype") == "":
        del attributes["datacontenttype"], envelope["datacontenttype"]
    validate(attributes)

    inline, encoded = payloads.get("data"), payloads.get("data_base64", _NULL)
    if encoded != _NULL:
        # Serialisers write null for the member that is not in use.
        if inline is not None and inline != _NULL:
            raise invalid("data_base64", "cannot stand beside 'data'. Send one of them")
        envelope["data_base64"] = encoded
        return Event(attributes, _from_base64("data_base64", encoded), envelope)
    if inline is None:
        return Event(attributes, b"", envelope)
    envelope["data"] = inline
    if attributes["specversion"] == "0.3" and attributes.get("datacontentencoding", "").lower() == "base64":
        del attributes["datacontentencoding"]
        return Event(attributes, _from_base64("data", inline), envelope)
    content_type = attributes.setdefault("datacontenttype", "application/json")
    return Event(attributes, _inline_data(inline, content_type), envelope)


def _is_beyond_int32(raw: Raw) -> bool:
    found = _LONG_INTEGER.fullmatch(raw)
    # Twelve characters are enough to tell, and `int` refuses thousands.
    return found is not None and int(found[0][:12]) not in _INT32


def _string_form(name: str, raw: Raw) -> str | None:
    """Return an attribute's JSON value as the text that a header would hold, or None for null."""
    try:
        value: str | bool | int | None = _decode_scalar(raw)
    except msgspec.ValidationError:
        pass
    else:
        if value is None or isinstance(value, str):
            return value
        if name not in STANDARD:
            return str(value).lower()
    kinds = "a string" if name in STANDARD else "a string, a boolean or an integer in plain digits"
    raise invalid(name, f"must be {kinds}")


def _inline_data(raw: Raw, content_type: str) -> bytes:
    data = bytes(raw)
    if media_types.is_json(content_type):
        return data
    if data.startswith(b'"'):
        return _decode_string(data).encode()
    return b"" if data == b"null" else data


def _from_base64(name: str, raw: Raw) -> bytes:
    try:
        return base64.b64decode(_decode_string(raw), validate=True)
    except (ValueError, msgspec.ValidationError):
        raise invalid(name, "must be a string of standard, padded base64 on one line") from None
