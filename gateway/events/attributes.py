"""The rules for an event's attributes, whichever mode they came in."""

import calendar
import re
from urllib.parse import unquote

from gateway.errors import quoted
from gateway.events.errors import InvalidEvent, NotUtf8

REQUIRED = ("specversion", "id", "source", "type")
STANDARD = frozenset({*REQUIRED, "subject", "time", "dataschema", "datacontenttype"})
VERSIONS = ("1.0", "0.3")

_TIMESTAMP = re.compile(
    r"(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[Tt]"
    r"(?:[01]\d|2[0-3]):[0-5]\d:(?:[0-5]\d|60)(?:\.\d+)?(?:[Zz]|[+-](?:[01]\d|2[0-3]):[0-5]\d)",
    re.ASCII,
)
_NONCHARACTERS = "\ufdd0-\ufdef" + "".join(
    chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF)
)
FORBIDDEN_CHARACTER = re.compile(f"[\x00-\x1f\x7f-\x9f\ud800-\udfff{_NONCHARACTERS}]")


def invalid(name: str, fault: str) -> InvalidEvent:
    """Return the error to raise for an attribute. `fault` continues the sentence after its name."""
    return InvalidEvent(f"The attribute {quoted(name)} {fault}.")


def repeated(name: str) -> InvalidEvent:
    return invalid(name, "appears twice with different values. Send it once")


def validate(attributes: dict[str, str], from_headers: bool = False) -> None:
    """Raise InvalidEvent if the attributes break the specification. Names must be in lower case."""
    get = attributes.get
    if not (get("id") and get("source") and get("type") and get("specversion") in VERSIONS):
        for name in REQUIRED:
            if not get(name):
                raise invalid(name, "is required, and is missing or empty")
        raise invalid("specversion", 'must be "1.0" or "0.3"')

    # Nearly every event passes these tests on the joined text, and skips the loop that finds the culprit.
    names = "".join(attributes)
    plain_names = names.isascii() and names.isalnum() and "" not in attributes and "data" not in attributes
    if not (plain_names and "".join(attributes.values()).isprintable()):
        for name, value in attributes.items():
            check_attribute(name, value)

    time = attributes.get("time")
    if time is not None and not (is_timestamp(time) or (from_headers and is_timestamp(unquote(time)))):
        raise invalid("time", "must be an RFC 3339 time with its zone, such as 2031-02-03T04:05:06Z")


def check_attribute(name: str, value: str) -> None:
    """Raise InvalidEvent if the name is illegal, or the value holds a forbidden character."""
    if name == "data":
        raise invalid(name, "has a reserved name. Send the data as the body")
    if not (name.isascii() and name.isalnum()):
        raise invalid(name, "has an illegal name. Use only the letters a to z and digits")
    if found := FORBIDDEN_CHARACTER.search(value):
        if "\ud800" <= found[0] <= "\udfff":
            raise NotUtf8(f"The attribute {quoted(name)} is not valid UTF-8. Write it as UTF-8.")
        raise invalid(name, f"holds the control character or noncharacter U+{ord(found[0]):04X}. Remove it")


def is_timestamp(text: str) -> bool:
    """Whether the text is an RFC 3339 time with its zone."""
    match = _TIMESTAMP.fullmatch(text)
    if match is None:
        return False
    return match[3] <= "28" or int(match[3]) <= calendar.monthrange(int(match[1]), int(match[2]))[1]
