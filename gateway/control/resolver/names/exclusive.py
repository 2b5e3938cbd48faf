"""A resource's claim to a name that only one resource may use."""

from typing import NamedTuple

from gateway.stores.store_name import StoreName


class ExclusiveName(NamedTuple):
    """A stream, topic or group that a resource asks for."""

    name: StoreName | str
    """Only the key, if the name comes from the last Plan."""
    is_reserved: bool = False
    """Whether it stays with the resource's namespace after the resource is gone."""
    fix: str = "Rename this one."
    """What to do if another resource has it."""

    @property
    def key(self) -> str:
        return self.name if isinstance(self.name, str) else self.name.key
