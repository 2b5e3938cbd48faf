"""The status that the resolver gives each resource, and the problems that make one not Ready."""

from dataclasses import dataclass, replace

from gateway.control.resources.model import ObjectKey

DEPLOYED = "Deployed"
"""The condition that every kind has. It is False when the resource as a whole cannot run."""
SINK_PROVIDED = "SinkProvided"
"""The condition of a source's sink."""
REFUSED_SINK_RESOLVED = "RefusedSinkResolved"
"""The condition of the sink that keeps a source's refused events."""
CREDENTIALS_RESOLVED = "CredentialsResolved"
"""The condition of the credentials of a source or a target."""
IDENTITY_CREATED = "OIDCIdentityCreated"
"""The condition of a sender that has a sink with an audience."""

ACCOUNT_TAKEN = "ServiceAccountTaken"
INVALID_SPEC = "InvalidSpec"
PARENT_NOT_FOUND = "ParentNotFound"
PARENT_NOT_READY = "ParentNotReady"
UNSUPPORTED_KIND = "UnsupportedKind"

_SUMMARY_LENGTH = 200


@dataclass(frozen=True)
class Problem:
    """One reason why a resource is not Ready."""

    condition: str
    """The type of the Kubernetes condition that this makes False."""
    reason: str
    message: str
    is_provisional: bool = False
    """The controller is still finding out, so it does not write this status yet."""
    is_unknown: bool = False
    """Nothing is known to be wrong, so this makes its condition Unknown instead."""


class Unresolved(Exception):
    """Something that a resource needs is missing or wrong. The message says how to fix that."""

    def __init__(self, reason: str, message: str, is_provisional: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.is_provisional = is_provisional

    def problem(self, condition: str = DEPLOYED) -> Problem:
        return Problem(condition, self.reason, str(self), self.is_provisional)


@dataclass(frozen=True)
class Identity:
    """The state of a sender's ServiceAccount tokens: the audiences that it needs, and any problems."""

    audiences: tuple[str, ...]
    service_account: str | None
    """None until it has a token."""
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Status:
    """One resource's addresses, problems and notes. No URL in it holds a credential."""

    key: ObjectKey
    url: str | None = None
    sink_url: str | None = None
    sink_audience: str | None = None
    reply_url: str | None = None
    dead_letter_url: str | None = None
    refused_sink_url: str | None = None
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    event_type: str | None = None
    event_source: str | None = None
    """For a source that makes its own events, their type and source, or `*` where those vary."""
    identity: Identity | None = None
    """The driver sets this, for a sender that has a sink with an audience."""

    @property
    def ready(self) -> bool:
        return not self.problems

    @property
    def summary(self) -> str | None:
        """The first problem, cut short for the Plan. The status page shows it."""
        if not self.problems:
            return None
        return self.problems[0].message[:_SUMMARY_LENGTH].encode(errors="replace").decode()

    def undeployed(self, problem: Problem) -> "Status":
        """Return this status without its address, and with the problem first."""
        return replace(self, url=None, problems=(problem, *self.problems))
