"""Joins what the stores and several instances' trails know about one event."""

import base64
import re
from collections.abc import Container
from operator import itemgetter
from typing import Any

from gateway.cli.admin_client import time_text
from gateway.errors import on_one_line

_MOST_SHOWN_BYTES = 64 * 1024
# Controls can drive a terminal, and the marks of direction can make text read as what it is not.
# The surrogates stand for bytes that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\udc80-\udcff]")

Facts = dict[str, Any]


class Story:
    def __init__(self) -> None:
        self.accepted: list[Facts] = []
        """Each time that a broker accepted the event, as its history has it."""
        self.parked: list[Facts] = []
        self._trail: list[Facts] = []

    @property
    def is_empty(self) -> bool:
        return not (self.accepted or self.parked or self._trail)

    def add_trail(self, pod: str | None, stories: list[Facts], unwanted_brokers: Container[str]) -> None:
        for story in stories:
            self._trail += [{"pod": pod, "outcome": each["answer"], **each} for each in story["requests"]]
            self._trail += [
                {"pod": pod, **each} for each in story["steps"] if each["broker"] not in unwanted_brokers
            ]
        self._trail.sort(key=itemgetter("time"))

    def as_json(self) -> Facts:
        return {
            "accepted": self.accepted,
            "parked": self.parked,
            "trail": self._trail,
            "triggers": self._triggers(),
        }

    def as_text(self) -> str:
        rows = [(time_text(each["time"], "milliseconds"), each["pod"], *_told(each)) for each in self._trail]
        triggers = [(each["trigger"], each["broker"], each["state"]) for each in self._triggers()]
        sections = self._events() or [
            "No store that was searched has this event, so its attributes and data are not known."
        ]
        sections += [_table(title, each) for title, each in (("Trail", rows), ("Triggers", triggers)) if each]
        return "\n\n".join(sections)

    def _events(self) -> list[str]:
        """Describe each different event that has this id, with the times at which it was accepted."""
        times: dict[tuple[Any, str], list[str]] = {}
        for event in (*self.accepted, *self.parked):
            lines = times.setdefault((tuple(event["attributes"].items()), event["data_base64"]), [])
            if "accepted_at" in event:
                lines.append(
                    f"Accepted by {event['broker']} at {time_text(event['accepted_at'], 'milliseconds')}"
                )
        return [
            "\n".join([*(lines or ["Parked, and no longer in history"]), *_content(attributes, data)])
            for (attributes, data), lines in times.items()
        ]

    def _triggers(self) -> list[Facts]:
        """Say where the event stands with each trigger, by the surest source that knows."""
        states = {
            (each["name"], event["broker"]): _outcome(each["state"], each["detail"])
            for event in self.accepted
            for each in event["triggers"]
        }
        states |= {
            (each["trigger"], each["broker"]): _outcome(each["outcome"], each["detail"])
            for each in self._trail
            if each.get("trigger") and each["broker"]
        }
        was_parked = [key for key, state in states.items() if state.startswith("parked")]
        states |= dict.fromkeys(was_parked, "was parked, and is not among the parked events that were found")
        states |= {
            (each["trigger"], each["broker"]): _outcome("parked", each["reason"]) for each in self.parked
        }
        return [
            {"trigger": name, "broker": broker, "state": state} for (name, broker), state in states.items()
        ]


def _content(attributes: Any, data_base64: str) -> list[str]:
    lines = [on_one_line(f"  {name}: {value}") for name, value in attributes]
    data = base64.b64decode(data_base64)
    text = data.decode(errors="surrogateescape").replace("\r\n", "\n")
    if len(data) > _MOST_SHOWN_BYTES or _UNSAFE.search(text):
        what = "are too many to show" if len(data) > _MOST_SHOWN_BYTES else "are not plain text"
        return [*lines, f"  data: {len(data)} bytes that {what}. --data writes them."]
    return [*lines, "  data:", *(f"    {line}" for line in text.splitlines())] if data else lines


def _outcome(word: str, detail: str | None) -> str:
    return ": ".join(filter(None, (word.replace("_", " "), detail)))


def _told(row: Facts) -> tuple[str, str]:
    """Return the outcome of a request or of a delivery's step, and the rest of it in a few words."""
    if "answer" in row:
        sender = " at ".join(filter(None, (row["producer"], row["client"])))
        facts = [
            f"{sender} sent it to {row['source']}",
            row["status"] and f"got {row['status']}",
            row["reason"],
        ]
    else:
        facts = [row["trigger"] or row["broker"], row["attempt"] and f"attempt {row['attempt']}"]
    why = " ".join(filter(None, (row["detail"], row.get("cause"))))
    return row["outcome"].replace("_", " "), ": ".join(filter(None, (", ".join(filter(None, facts)), why)))


def _table(title: str, rows: list[Any]) -> str:
    """Align the rows under a title, without the columns that are empty."""
    widths = [max(len(cell or "") for cell in column) for column in zip(*rows, strict=True)]
    lines = [title]
    for row in rows:
        cells = [(cell or "").ljust(width) for cell, width in zip(row, widths, strict=True) if width]
        lines.append(on_one_line(f"  {'  '.join(cells)}".rstrip()))
    return "\n".join(lines)
