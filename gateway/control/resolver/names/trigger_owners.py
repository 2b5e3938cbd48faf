"""Tells a restored trigger from another team's trigger of the same name.

A store keeps events under a trigger's name, so that a trigger that is deleted and made again resumes. But one
with a new UID and another subscriber is a *successor*. It gets a new *generation*, which is part of its name
in the store. To every store, the predecessor is then a removed trigger like any other.
"""

import hashlib
import re
from collections.abc import Mapping

import msgspec

from gateway.control.resources.destination import Destination
from gateway.plan.model import TriggerPlan

# About 8,000 triggers. In a cluster, the record has to fit in a Secret.
_MOST_BYTES = 500_000
_KEY_LENGTH = 12
_DIGEST_LENGTH = 8


class Owner(msgspec.Struct, frozen=True, array_like=True):
    """Whose events a trigger has, as short digests. One that is not known is empty."""

    key: str
    """Of the names of the broker and the trigger."""
    uid: str
    written: str
    """Of the subscriber as the manifest names it."""
    address: str
    """Of the URL to which that resolves. It is known whenever the trigger is ready."""
    generation: str = ""

    @classmethod
    def of(cls, broker: str, trigger: TriggerPlan, uid: str | None, written: Destination | None) -> "Owner":
        """Describe a trigger as it is now, in the first generation."""
        namespace = broker.split("/")[-2]
        sink = trigger.subscriber or trigger.delivery.dead_letter
        place = ""
        if written:
            ref = written.ref.key(namespace) if written.ref else ()
            place = " ".join([*ref, _without_login(written.uri or "")])
        return cls(
            key=_digest(f"{broker} {trigger.name}", _KEY_LENGTH),
            uid=_digest(uid) if uid else "",
            written=_digest(place) if place else "",
            address=_digest(_without_login(sink.url) if sink else "") if trigger.ready else "",
        )

    def after(self, before: "Owner") -> "Owner":
        """Return what to remember, given the last trigger of this name."""
        if self.uid and before.uid and self.uid != before.uid:
            is_written_alike = bool(self.written) and self.written == before.written
            if not self.address and (not self.written or (is_written_alike and before.address)):
                # It is paused and delivers nothing, so the decision can wait until its subscriber is known.
                return before
            has_addresses = self.address and before.address
            if not (self.address == before.address if has_addresses else is_written_alike):
                return msgspec.structs.replace(self, generation=f"~{self.uid}")
        written = self.written or before.written
        address = self.address or (before.address if written == before.written else "")
        return Owner(self.key, self.uid, written, address, before.generation)


Owners = Mapping[str, tuple[Owner, ...]]
"""By namespace, the least recently seen first."""


def joined(older: Owners, newer: Owners) -> Owners:
    """Add the newer owners, each in place of an older one of its name.

    When the record is full, the namespace with the most older ones forgets its oldest. So one team that makes
    many triggers cannot push out another team's.
    """
    keys = {owner.key for listed in newer.values() for owner in listed}
    kept = {
        namespace: [each for each in listed if each.key not in keys] for namespace, listed in older.items()
    }
    kept = {namespace: listed for namespace, listed in kept.items() if listed}
    excess = sum(len(msgspec.json.encode(each)) for each in (kept, newer)) - _MOST_BYTES
    while excess > 0 and kept:
        largest = max(kept, key=lambda namespace: (len(kept[namespace]), namespace))
        excess -= len(msgspec.json.encode(kept[largest].pop(0))) + 1
        if not kept[largest]:
            del kept[largest]
            excess -= len(largest)
    return {name: (*kept.get(name, ()), *newer.get(name, ())) for name in kept.keys() | newer.keys()}


def _without_login(url: str) -> str:
    return re.sub("//[^/?#]*@", "//", url, count=1)


def _digest(text: str, length: int = _DIGEST_LENGTH) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:length]
