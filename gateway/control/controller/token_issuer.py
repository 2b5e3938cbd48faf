"""Gets a sender's token from the API server, for a ServiceAccount that belongs to that sender alone."""

import time
from collections.abc import Callable
from datetime import datetime

from gateway.control.kube.api import Api, ApiError, Collection, Json
from gateway.control.resolver.status import ACCOUNT_TAKEN, Unresolved
from gateway.control.resolver.tokens import SenderIdentity
from gateway.plan.model import SinkLogin

_ACCOUNTS = Collection("v1", "serviceaccounts")
_REVIEWS = Collection("authentication.k8s.io/v1", "tokenreviews")
# Not Knative's label for such accounts, which would invite its controllers to manage them.
_LABELS = {"app.kubernetes.io/managed-by": "cloudevents-gateway"}


class TokenNotAllowed(Unresolved):
    """The sender must not have this token, so one that it got earlier is withdrawn too."""


class TokenIssuer:
    """Makes the ServiceAccount if it is missing, requests a token, and has the API server review it.

    A team chooses both its sink and the audience, so it can read every token that it is given. Two things
    make that harmless. The account's name follows from the sender's, whatever owners other accounts claim.
    And the API server does not accept the token, so roles that someone binds to the account give it nothing.
    """

    def __init__(self, api: Api, seconds: int, clock: Callable[[], float] = time.time) -> None:
        self._api = api
        self._seconds = seconds
        self._clock = clock

    async def issue(self, sender: SenderIdentity, audience: str) -> SinkLogin:
        """Return a new token. Raises Unresolved, with a message for the sender's status."""
        account_uid = await self._own_account(sender)
        issued = self._clock()
        path = _ACCOUNTS.path(sender.key.namespace, f"{sender.account_name}/token")
        spec = {"audiences": [audience], "expirationSeconds": self._seconds}
        try:
            granted = (await self._api.write("POST", path, {"spec": spec}))["status"]
        except ApiError as error:
            raise _not_issued(f"The controller cannot get a token: {error}.", error) from None
        token = granted["token"]
        await self._check(token, audience, account_uid)
        # A cluster may grant less time than was asked for.
        expires = datetime.fromisoformat(granted["expirationTimestamp"]).timestamp()
        if expires <= self._clock():
            raise _not_issued("The new token has already expired. Check the clocks of the cluster's nodes.")
        return SinkLogin(sender.login_name(audience), value=f"Bearer {token}", issued=issued, expires=expires)

    async def _own_account(self, sender: SenderIdentity) -> str:
        """Return the UID of the sender's ServiceAccount, which is made if there is none of that name."""
        namespace, name = sender.key.namespace, sender.account_name
        try:
            account = await self._api.find(_ACCOUNTS.path(namespace, name)) or await self._api.write(
                "POST", _ACCOUNTS.path(namespace), _account_for(sender)
            )
        except ApiError as error:
            message = f"The controller cannot make or read the ServiceAccount {name}: {error}."
            raise Unresolved("ServiceAccountNotCreated", message) from None
        metadata = account["metadata"]
        owners = metadata.get("ownerReferences") or ()
        if [owner["uid"] for owner in owners if owner.get("controller")] != [sender.uid]:
            kind = sender.key.kind
            message = (
                f"The ServiceAccount {name} exists, and this {kind} does not own it. Delete it, or rename "
                f"the {kind}. If an earlier {kind} of this name left it, Kubernetes is about to delete it."
            )
            raise TokenNotAllowed(ACCOUNT_TAKEN, message)
        return str(metadata["uid"])

    async def _check(self, token: str, audience: str, account_uid: str) -> None:
        """Raise Unresolved unless the token is that account's, and is of no use at the API server.

        The first review shows that the token is sound. So only its audience can make the second one fail.
        """
        for_sink = await self._review({"token": token, "audiences": [audience]})
        if not for_sink.get("authenticated") or for_sink["user"].get("uid") != account_uid:
            raise _not_issued("The ServiceAccount was deleted or replaced while its token was requested.")
        # With no audiences, a review uses all of the API server's own.
        if (await self._review({"token": token})).get("authenticated"):
            message = f"The API server itself accepts tokens for {audience}. Use the sink's own audience."
            raise TokenNotAllowed("AudienceNotAllowed", message)

    async def _review(self, spec: Json) -> Json:
        try:
            return dict((await self._api.write("POST", _REVIEWS.path(None), {"spec": spec}))["status"])
        except ApiError as error:
            # The server's own words are left out, because they could quote the token.
            answer = f"answered {error.status} to" if error.status else "did not answer"
            raise _not_issued(f"The API server {answer} a TokenReview.", error) from None


def _account_for(sender: SenderIdentity) -> Json:
    key = sender.key
    owner = {"apiVersion": sender.api_version, "kind": key.kind, "name": key.name, "uid": sender.uid}
    return {
        "metadata": {
            "name": sender.account_name,
            "labels": _LABELS,
            "ownerReferences": [owner | {"controller": True}],
        },
        "automountServiceAccountToken": False,
    }


def _not_issued(message: str, error: ApiError | None = None) -> Unresolved:
    if error and error.status == 403:
        message += " Ask the operator to restore the controller's rights with helm upgrade."
    return Unresolved("TokenNotIssued", message)
