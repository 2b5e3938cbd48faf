"""The ServiceAccount tokens that the resolver asks the controller for, and what it gets back."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from gateway.control.resolver.status import Problem
from gateway.control.resources.model import ObjectKey
from gateway.plan.model import SinkLogin

_LONGEST_ACCOUNT_NAME = 63


class SenderIdentity(NamedTuple):
    """A resource that sends events. One that is deleted and made again has a new UID, and so is another."""

    key: ObjectKey
    api_version: str
    uid: str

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
