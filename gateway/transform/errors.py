"""What an evaluation raises."""

OUT_OF_MEMORY = (MemoryError, SystemError)
"""Python 3.11 raises the second when it has no memory for a call."""


class EvaluationFailed(Exception):
    """The expression failed on this input, or passed a limit, and would do so again.

    The message names the cause and holds nothing of the input, so it may be logged. `excerpt` is JSONata's
    own text, which may quote the input, so only `gateway route` shows it.
    """

    def __init__(self, message: str, excerpt: str = "") -> None:
        super().__init__(message)
        self.excerpt = excerpt


class TryLater(Exception):
    """There is no room for the input or its result just now, or no worker can start."""
