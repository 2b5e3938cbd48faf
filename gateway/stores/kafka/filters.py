"""Remembers a trigger's filters through edits and restarts. Nothing here does I/O.

Kafka does not record which events a trigger has matched, and every unfinished one is filtered again after an
edit. So each commit names the filter in force, and each earlier one with the offset at which it was replaced.
An event before that offset which the earlier filter matches is still owed to the trigger.

A filter is its JSON text. One that does not fit in a commit is only a digest, and then matches every event.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from gateway.events.filters.dialects import Predicate, compile_all
from gateway.events.filters.inspection import Inspection
from gateway.plan.model import TriggerPlan
from gateway.stores import records

_MOST_EARLIER = 8
# Stands for all filters before those.
_FORGOTTEN = '"forgotten"'


class Filters(NamedTuple):
    """What one partition's commit says about the trigger's filters."""

    current: str | None = None
    """None if none is in force, or the commit does not say."""
    earlier: tuple[tuple[int, str], ...] = ()
    """Each filter with the offset at which it was replaced, in that order."""

    @classmethod
    def parse(cls, text: str) -> "Filters":
        """Read what `as_json` wrote. Anything else says nothing."""
        with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
            found = json.loads(text)
            earlier = sorted((int(until), _text_of(each)) for until, each in found["earlier"])
            return cls(None if found["filter"] is None else _text_of(found["filter"]), tuple(earlier))
        return cls()

    @property
    def edited_at(self) -> int:
        """The offset from which only the current filter counts."""
        return self.earlier[-1][0] if self.earlier else 0

    def from_offset(self, offset: int) -> "Filters":
        """Leave out the filters that were replaced by this offset."""
        return self._replace(earlier=tuple(each for each in self.earlier if each[0] > offset))

    def as_json(self, room: int) -> str:
        """Write the filters in this many characters. The longest become digests, as far as that takes."""
        texts = [self.current or "null", *(text for _, text in self.earlier)]
        while True:
            earlier = ",".join(
                f"[{until},{text}]" for (until, _), text in zip(self.earlier, texts[1:], strict=True)
            )
            written = f'{{"filter":{texts[0]},"earlier":[{earlier}]}}'
            longest = max(texts, key=len)
            if len(written) <= room or len(_digest(longest)) >= len(longest):
                return written
            texts[texts.index(longest)] = _digest(longest)

    def digests(self) -> "Filters":
        earlier = sorted((until, _digest(text)) for until, text in self.earlier)
        return Filters(self.current and _digest(self.current), tuple(earlier))


class EarlierFilters:
    """Tests one partition's records against the filters that edits have replaced."""

    def __init__(self, filters: Filters) -> None:
        self._predicates = [(until, _compile(text)) for until, text in filters.earlier]

    def match(self, offset: int, record: bytes) -> bool:
        if not (predicates := [matches for until, matches in self._predicates if offset < until]):
            return False
        try:
            inspection = Inspection(records.unpack(record)[0])
            return any(matches(inspection) for matches in predicates)
        except Exception:
            # The broker meets the same fault, and parks the record with the reason.
            return True


class FilterEdits:
    """The filters that one trigger has had in this process, and where the topic ended at each edit."""

    def __init__(self) -> None:
        self.current: str | None = None
        self._since: Mapping[int, int] | None = None
        self._replaced: dict[str, Mapping[int, int] | None] = {}

    @property
    def needs_ends(self) -> bool:
        """Whether it is still unknown from which offsets the current filter counts."""
        return self._since is None

    def update(self, trigger: TriggerPlan) -> None:
        text = _text_of(trigger.filters) if trigger.ready or trigger.filters_while_paused else None
        if text == self.current:
            return
        if self.current:
            self._replaced.pop(self.current, None)
            self._replaced[self.current] = None
        if len(known := [each for each in self._replaced if each != _FORGOTTEN]) > _MOST_EARLIER:
            self._replaced[_FORGOTTEN] = self._replaced.pop(known[0])
        self.current, self._since = text, None

    def note_ends(self, ends: Mapping[int, int]) -> None:
        """Take where the topic ended, as asked after the last edit and before any later append."""
        self._since = ends
        self._replaced = {text: ends if until is None else until for text, until in self._replaced.items()}

    def topic_was_replaced(self) -> None:
        self._since = None if self._since is None else {}
        self._replaced = {}

    def joined_with(self, committed: Filters, partition: int, read_up_to: int) -> Filters:
        """Add these edits to a commit's filters. It may be from before a restart, or another replica's."""
        assert self._since is not None
        texts = {_digest(text): text for text in (*self._replaced, self.current) if text}
        replaced_at = {text: (ends or {}).get(partition, 0) for text, ends in self._replaced.items()}
        of_the_commit = [(until, texts.get(text, text)) for until, text in committed.earlier]
        if committed.current:
            text = texts.get(committed.current, committed.current)
            # Another replica may have gone on reading with that filter after this one had the next.
            until = max(replaced_at.get(text, self._since.get(partition, 0)), read_up_to)
            of_the_commit.append((until, text))
        for until, text in of_the_commit:
            replaced_at[text] = max(until, replaced_at.get(text, 0))
        forgotten = replaced_at.pop(_FORGOTTEN, 0)
        earlier = sorted((until, text) for text, until in replaced_at.items() if text != self.current)
        forgotten = max([forgotten, *(until for until, _ in earlier[:-_MOST_EARLIER])])
        earlier = sorted([(forgotten, _FORGOTTEN), *earlier[-_MOST_EARLIER:]])
        return Filters(self.current, tuple(earlier)).from_offset(0)


def _text_of(filters: Any) -> str:
    return json.dumps(filters, sort_keys=True, separators=(",", ":"))


def _digest(text: str) -> str:
    is_one_already = text.startswith('"')
    return text if is_one_already else f'"{hashlib.sha256(text.encode()).hexdigest()[:16]}"'


def _compile(text: str) -> Predicate:
    # A commit is another process's word, so anything may be wrong with it.
    with suppress(Exception):
        if isinstance(filters := json.loads(text), list):
            return compile_all(filters)
    return lambda _: True
