"""The names by which an operator selects a trigger."""

from collections.abc import Collection
from difflib import SequenceMatcher


def is_name_of(written: str, trigger: str) -> bool:
    """Whether a name that the operator wrote means this trigger.

    A bare name is in `default`, or has no namespace, as in `memory-broker` and `redis-broker`.
    """
    return trigger in (written, f"default/{written}")


def why_unknown(written: str, triggers: Collection[str]) -> str | None:
    """Return an error with the nearest name, unless the written one means one of these triggers."""
    if any(is_name_of(written, each) for each in triggers):
        return None
    if not triggers:
        return f"There is no trigger {written}. This instance runs none, so ask one that runs the broker."

    def likeness(trigger: str) -> tuple[float, float]:
        """The namespace only breaks ties, since it is often left out, and many triggers share it."""
        by_name = SequenceMatcher(None, written.rpartition("/")[2], trigger.rpartition("/")[2]).ratio()
        return by_name, SequenceMatcher(None, written, trigger).ratio()

    return f"There is no trigger {written}. The nearest name is {max(sorted(triggers), key=likeness)}."
