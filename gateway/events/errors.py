"""What the codecs raise. Requests, manifests, stores and replies can all hold an invalid event."""


class InvalidEvent(Exception):
    """The input is not a valid CloudEvent. The message gives the cause and the fix, and is safe to show."""


class NotUtf8(InvalidEvent):
    """An attribute's value holds surrogates, as a parsed header does if its bytes are not UTF-8."""


class UnsupportedFormat(InvalidEvent):
    """The message is not a CloudEvent in any content mode or format that we read."""


class BatchTooLarge(InvalidEvent):
    """The batch has more events than the limit."""


class InvalidEventInBatch(InvalidEvent):
    """One event of a batch is invalid. `index` is its position in the batch."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index
