"""Prints events as text. A producer's text never reaches the terminal as a control sequence."""

import base64
import json
import re

from gateway.events import media_types
from gateway.events.attributes import REQUIRED
from gateway.events.event import Event

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def for_people(event: Event) -> str:
    """Return an event, or a plain body that has only a content type, on several lines."""
    required = [name for name in REQUIRED if name in event.attributes]
    names = [*required, *sorted(event.attributes.keys() - REQUIRED)]
    title = "CloudEvent" if required else "Plain body"
    lines = [title, *(f"  {name}: {event.attributes[name]}" for name in names)]
    if event.data:
        text = event.data.decode(errors="backslashreplace")
        text = _CONTROLS.sub(lambda control: f"\\x{ord(control[0]):02x}", text)
        lines += ["  data:", *(f"    {line}" for line in text.split("\n"))]
    return "\n".join(lines) + "\n"


def as_json(event: Event) -> str:
    """Return one line in the JSON event format. JSON data keeps its digits and its order."""
    attributes = json.dumps(event.attributes)
    if not event.data:
        return attributes
    if media_types.is_json(event.attributes.get("datacontenttype", "")):
        try:
            text = event.data.decode()
            json.loads(text, parse_constant=int)
        except (ValueError, RecursionError):
            pass
        else:
            # In valid JSON, the low controls can only be white space, and the high ones are in strings.
            one_line = re.sub("[\t\r\n]", " ", text)
            one_line = _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", one_line)
            return f'{attributes[:-1]}, "data": {one_line}}}'
    return json.dumps({**event.attributes, "data_base64": base64.b64encode(event.data).decode()})
