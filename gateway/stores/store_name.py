"""The names that a store uses on its server, such as topics and streams."""

from typing import NamedTuple


class NameSort(NamedTuple):
    """A sort of name, such as topics."""

    key: str
    """Starts the key of each name of this sort. It is stored, and so must never change."""
    noun: str
    """What messages call it."""


STREAM = NameSort(key="the stream", noun="stream")
TOPIC = NameSort(key="the topic", noun="topic")
GROUP = NameSort(key="the consumer group", noun="consumer group")


class StoreName(NamedTuple):
    """A stream, topic or group. Records know it by its `key`, and `str` describes it to people."""

    sort: NameSort
    text: str
    server: str | None = None
    """None if it is the same name on every server."""
    is_unverified: bool = False
    """Whether only a status vouches for it. That makes it another name, which blocks no real one."""

    @property
    def key(self) -> str:
        """The stored form, which must never change: that would free every name that has been saved."""
        server = "" if self.server is None else f" at {self.server}"
        return f"{self.sort.key} {self.text}{server}{' in a status' if self.is_unverified else ''}"

    def is_at_some_server(self, key: str) -> bool:
        """Whether a stored key is this name's, whichever server it has."""
        return key.startswith(self._replace(server="").key)

    def __str__(self) -> str:
        where = f" at {self.server}" if self.server else ""
        return f"the {self.sort.noun} {self.text}{where}{' in a status' if self.is_unverified else ''}"
