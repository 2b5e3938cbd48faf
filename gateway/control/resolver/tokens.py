"""The ServiceAccount tokens that senders need for sinks with an audience, as in Knative's OIDC.

The resolver cannot fetch one. It returns the `WantedTokens`, and the controller puts them in a later Catalog.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from msgspec import structs

from gateway.control.resolver.settings import Settings
from gateway.control.resolver.status import IDENTITY_CREATED, Identity, Problem, Status, Unresolved
from gateway.control.resources.model import ObjectKey, ServedObject
from gateway.plan.model import Endpoint, SinkLogin

_LONGEST_ACCOUNT_NAME = 63


class SenderIdentity(NamedTuple):
    """A resource that sends events. One that is deleted and made again has a new UID, and so is another."""

    key: ObjectKey
    api_version: str
    uid: str

    @classmethod
    def of(cls, sender: ServedObject) -> Self:
        return cls(sender.key, sender.API_VERSION, sender.metadata.uid or "")

    @property
    def account_name(self) -> str:
        """The name of its ServiceAccount. It is Knative's, so a policy that lists it survives a takeover."""
        name = self.key.name
        suffix = f"-oidc-{self.key.group}-{self.key.kind}"
        if len(name + suffix) > _LONGEST_ACCOUNT_NAME:
            digest = hashlib.md5((name + suffix).encode(), usedforsecurity=False).hexdigest()
            name = name[: _LONGEST_ACCOUNT_NAME - len(digest)] + digest
        return (name + suffix)[:_LONGEST_ACCOUNT_NAME].rstrip("-.").lower()

    def login_name(self, audience: str) -> str:
        """Name its token for one audience. The Catalog and the Plan both know a token by this name."""
        return f"{self.key.kind.lower()}/{self.key.path} ({self.uid}) for {audience}"


class TokenState(NamedTuple):
    """What the controller has for one sender and audience. With neither part, the token is on its way."""

    login: SinkLogin | None = None
    problem: Problem | None = None
    """Why the last request failed. Beside a login, that request was a renewal."""
    has_expired: bool = False


Tokens = Mapping[str, TokenState]
"""The state of each token, by `SenderIdentity.login_name`."""

WantedTokens = Mapping[SenderIdentity, tuple[str, ...]]
"""Each sender that needs tokens, with their audiences."""


_PENDING = Problem(
    IDENTITY_CREATED, "TokenPending", "The controller is getting a token.", is_provisional=True
)
# It has always expired, so no request can be sent with it.
_NO_SENDER = SinkLogin("no sender", expires=0)


class SenderLogins:
    """Looks up one sender's tokens while it is resolved, and notes each audience that it needs.

    The driver makes one for each resource, so a kind gets an identity just by resolving its sinks. A hub has
    no `sender`: it only shows its dead-letter sink, to which each trigger sends under its own identity.
    """

    def __init__(self, sender: SenderIdentity | None, tokens: Tokens) -> None:
        self._sender = sender
        self._tokens = tokens
        self._needed: dict[str, TokenState] = {}

    @property
    def first_audience(self) -> str | None:
        """The first audience that the sinks resolved so far need, if any."""
        return next(iter(self._needed), None)

    def login(self, audience: str, settings: Settings, other_fix: str) -> SinkLogin:
        """Return the token for an audience, or raise Unresolved. `other_fix` says how to do without one."""
        is_on = settings.cluster is not None and settings.cluster.oidc
        if not is_on:
            state = TokenState(problem=_turned_off(audience, settings, other_fix))
        elif self._sender:
            state = self._tokens.get(self._sender.login_name(audience), TokenState())
        else:
            return _NO_SENDER
        self._needed[audience] = state
        if state.login:
            return state.login
        problem = state.problem or _PENDING
        raise Unresolved(problem.reason, problem.message, problem.is_provisional)

    def kept(self, sink: Endpoint | None, settings: Settings) -> Endpoint | None:
        """Return a sink of the last Plan with its present token. A token never passes to another sender."""
        if not (sink and sink.login and sink.login.issued is not None):
            return sink
        own_prefix = self._sender and self._sender.login_name("")
        if not (own_prefix and sink.login.name.startswith(own_prefix)):
            return None
        try:
            login = self.login(sink.login.name.removeprefix(own_prefix), settings, "remove the audience")
        except Unresolved:
            return None
        return structs.replace(sink, login=login)

    def added_to(self, status: Status) -> Status:
        """Return the status with the sender's identity, if it needs one."""
        if not (self._sender and self._needed):
            return status
        states = self._needed.values()
        missing = [state.problem or _PENDING for state in states if not state.login]
        expired = [_expired(state) for state in states if state.has_expired][:1]
        not_renewed = [
            f"Its token is still good, but could not be renewed. {state.problem.message}"
            for state in states
            if state.login and state.problem and not state.has_expired
        ]
        identity = Identity(
            audiences=tuple(self._needed),
            service_account=self._sender.account_name if any(state.login for state in states) else None,
            problems=(*missing, *expired)[:1],
        )
        # A missing token is already a problem of the sink that needs it.
        return replace(
            status,
            identity=identity,
            problems=(*status.problems, *expired),
            notes=(*status.notes, *not_renewed[:1]),
        )


def _turned_off(audience: str, settings: Settings, other_fix: str) -> Problem:
    fix = "Ask the operator to set the chart's oidc.enabled."
    if not settings.cluster:
        fix = "Only a cluster issues those: run this in one, with the chart's oidc.enabled."
    message = (
        f"The sink wants a ServiceAccount token for the audience {audience}. {fix} "
        f"Or, if the sink checks no token, {other_fix}."
    )
    return Problem(IDENTITY_CREATED, "OIDCDisabled", message)


def _expired(state: TokenState) -> Problem:
    cause = state.problem.message if state.problem else "The controller is getting a new one."
    return Problem(IDENTITY_CREATED, "TokenExpired", f"Its token has expired, so nothing is sent. {cause}")
