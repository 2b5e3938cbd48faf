"""The names by which an operator selects a trigger or a broker."""

from collections.abc import Collection
from difflib import SequenceMatcher


def is_name_of(written: str, trigger: str) -> bool:
    """Whether a name that the operator wrote means this trigger.

    A bare name is in `default`, or has no namespace, as in `memory-broker` and `redis-broker`.
    """
    return trigger in (written, f"default/{written}")


def why_unknown(written: str, names: Collection[str], kind: str = "trigger") -> str:
    """Say that the written name is none of these, and which is nearest."""
    if not names:
        return f"There is no {kind} {written}. This instance runs none that the other flags select."

    def likeness(name: str) -> tuple[float, float]:
        """The namespace only breaks ties, since it is often left out, and many names share it."""
        by_name = SequenceMatcher(None, written.rpartition("/")[2], name.rpartition("/")[2]).ratio()
        return by_name, SequenceMatcher(None, written, name).ratio()

    return f"There is no {kind} {written}. The nearest name is {max(sorted(names), key=likeness)}."
