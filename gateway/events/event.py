"""A CloudEvent in memory."""

from collections.abc import Collection, Mapping

from msgspec import Raw, Struct


class Event(Struct, frozen=True, gc=False):
    """A valid CloudEvent.

    Attributes are in their string form, with the text that the producer wrote. An event that came
    as JSON also keeps its raw members, in case headers cannot carry it. `latin1` names the attributes
    whose headers came in Latin-1, so that they can leave as the same bytes.
    """

    attributes: dict[str, str]
    data: bytes
    envelope: dict[str, Raw | str] | None = None
    latin1: frozenset[str] = frozenset()
    duplicate_key: bytes | None = None
    """What deduplication compares, where that is not the whole event. A change to the event drops it."""

    def with_attributes(self, changes: Mapping[str, str]) -> "Event":
        envelope = None if self.envelope is None else {**self.envelope, **changes}
        latin1 = self.latin1 and self.latin1.difference(changes)
        return Event({**self.attributes, **changes}, self.data, envelope, latin1)

    def without(self, names: Collection[str]) -> "Event":
        envelope = self.envelope and {name: raw for name, raw in self.envelope.items() if name not in names}
        attributes = {name: text for name, text in self.attributes.items() if name not in names}
        return Event(attributes, self.data, envelope, self.latin1 and self.latin1.difference(names))
