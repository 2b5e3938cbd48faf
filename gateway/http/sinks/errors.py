"""The errors of a trigger's request and of a fetch. For a producer's event, a sink raises Refusal."""

from gateway.errors import Reason


class NoResponse(Exception):
    """A request got no response from the sink. The message is for the operator, and may name an address."""

    def __init__(self, reason: Reason, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


class FetchFailed(Exception):
    """A document, such as an issuer's key set, could not be fetched. The message tells the operator why."""
