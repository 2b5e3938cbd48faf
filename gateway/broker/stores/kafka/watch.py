"""What the lookout has seen for one trigger, and from that, whether the trigger may rest."""

import asyncio
import math
from collections.abc import Mapping
from time import monotonic

from gateway.broker.stores.kafka.admin import Offsets
from gateway.broker.stores.kafka.position import Position

_QUIET_SECONDS = 60


class Watch:
    """Knows, for each partition, since which offset the lookout has seen no record for the trigger."""

    def __init__(self, position: Offsets) -> None:
        """`position` is the lookout's own, which moves on. It is empty while the lookout is off."""
        self.is_woken = asyncio.Event()
        self.has_new_match = False
        self.skippable: dict[int, range] = {}
        """By partition, the offsets that passed while the trigger rested. It wants none of them."""
        self._position = position
        self._no_match_from = dict(position)
        self._matched_at = -math.inf

    @property
    def ruled_out_lately(self) -> dict[int, range]:
        """By partition, the offsets since the last match or the last wake. None of them matches."""
        return {each: range(self._no_match_from[each], offset) for each, offset in self._position.items()}

    def may_rest(self, positions: Mapping[int, Position]) -> bool:
        """Whether the group has finished all that may match, and nothing has matched for a while."""
        return (
            bool(self._position)
            and monotonic() - self._matched_at > _QUIET_SECONDS
            and all(
                positions.get(partition, Position.at(0)).offset >= offset
                for partition, offset in self._no_match_from.items()
            )
        )

    def begin_rest(self) -> None:
        self.is_woken.clear()
        self.has_new_match = False

    def wake(self) -> None:
        """End the rest. The next can begin only when the group's offsets have caught up with the lookout."""
        if not self.is_woken.is_set():
            self.skippable.update(self.ruled_out_lately)
            self._no_match_from = dict(self._position)
            self.is_woken.set()

    def matched(self, partition: int, offset: int) -> None:
        """Note a record for the trigger. The lookout's position must not have passed it yet."""
        self.wake()
        self.has_new_match = True
        self._matched_at = monotonic()
        self._no_match_from[partition] = max(offset + 1, self._no_match_from.get(partition, 0))

    def start_over(self, ends: Offsets) -> None:
        """Forget what was seen, because the filters or the lookout's position have changed.

        Nothing before `ends` will be ruled out, since the trigger must park what an earlier filter matched.
        """
        self._no_match_from = {each: max(at, ends.get(each, 0)) for each, at in self._position.items()}
        self.skippable.clear()
        self.is_woken.set()
