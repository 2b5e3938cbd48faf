"""The two ways to say no: to a request, and to a configuration."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Why a request was refused. The set is closed, so it is safe as a metric label."""

    MALFORMED_REQUEST = auto()
    HEADERS_TOO_LARGE = auto()
    REQUEST_TIMEOUT = auto()
    CLIENT_GONE = auto()
    NO_ROUTE = auto()
    METHOD_NOT_ALLOWED = auto()
    MISSING_CREDENTIALS = auto()
    WRONG_CREDENTIALS = auto()
    CREDENTIAL_UNAVAILABLE = auto()
    LOGIN_THROTTLED = auto()
    RATE_LIMITED = auto()
    BODY_TOO_LARGE = auto()
    BATCH_TOO_LARGE = auto()
    UNSUPPORTED_FORMAT = auto()
    INVALID_EVENT = auto()
    SOURCE_NOT_READY = auto()
    OVERLOADED = auto()
    SINK_REFUSED = auto()
    SINK_THROTTLED = auto()
    SINK_FAILED = auto()
    SINK_UNREACHABLE = auto()
    SINK_TIMEOUT = auto()
    STORE_FULL = auto()
    STORE_UNAVAILABLE = auto()
    INTERNAL_ERROR = auto()


class Refusal(Exception):
    """A request that is not accepted.

    `detail` goes to the producer, so it never holds a credential, a sink's address or a sink's body.
    `cause` goes only to the operator's log.
    """

    def __init__(
        self,
        reason: Reason,
        detail: str,
        *,
        cause: str | None = None,
        retry_after: int | None = None,
        sink_status: int | None = None,
    ) -> None:
        self.reason = reason
        self.detail = detail
        self.cause = cause
        self.retry_after = retry_after
        self.sink_status = sink_status
        self.index: int | None = None

    @classmethod
    def stopped(cls) -> "Refusal":
        return cls(Reason.OVERLOADED, "This instance had to stop the request. Send it again.")

    def __str__(self) -> str:
        return self.detail

    def copy(self) -> "Refusal":
        """For each of several requests that failed together, since raising one adds to its traceback."""
        return Refusal(
            self.reason,
            self.detail,
            cause=self.cause,
            retry_after=self.retry_after,
            sink_status=self.sink_status,
        )

    def locate(self, index: int, outcome: str) -> None:
        """Name the event of a batch that this refusal is about, and what became of the others."""
        self.index = index
        self.detail = f"The batch stopped at index {index}: {outcome}. {self.detail}"


class ConfigError(Exception):
    """Flags or files that cannot be run. Each argument is one problem, told so that it can be fixed."""

    def __str__(self) -> str:
        return "\n".join(self.args)


def quoted(text: str) -> str:
    """Someone else's text, made short and inert for a message."""
    return repr(text) if len(text) <= 64 else f"{text[:64]!r}..."
