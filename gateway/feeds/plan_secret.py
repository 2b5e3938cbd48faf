"""The Secret in which a Plan travels from the controller to the pods."""

import base64
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from gateway.broker.stores.classes import STORE_CLASSES
from gateway.edge.auth.methods.table import METHODS
from gateway.errors import ConfigError
from gateway.kube.api import SECRETS, Api, Json
from gateway.kube.informer import Informer
from gateway.plan import codec
from gateway.plan.model import NotReadyList, Plan

_PLAN_KEY = "plan.json.gz"
_RESERVED_NAMES_KEY = "reserved-names.json"
_MOST_BYTES = 2**20

decode_plan = codec.PlanDecoder(
    store_types=[each.config_type for each in STORE_CLASSES],
    credential_types={each.plan_key: each.credential_type for each in METHODS},
).decode


class _Content(NamedTuple):
    version: str | None = None
    plan: Plan | ConfigError | None = None
    reserved_names: bytes | None = None


class PlanSecret:
    """Reads and writes one Plan Secret. The caller must run `informer`, which keeps the content current."""

    def __init__(self, api: Api, namespace: str, name: str, changed: Callable[[], None]) -> None:
        self.informer = Informer(api, SECRETS, namespace, _content_of, changed, name=name)
        self._api = api
        self._name = namespace, name

    @property
    def plan(self) -> Plan | None:
        """The Plan, if there is one that this version can read."""
        plan = self._content.plan
        return plan if isinstance(plan, Plan) else None

    @property
    def reserved_names(self) -> bytes | None:
        """The encoded record of reserved Kafka names. Only the brokers' Secret has one."""
        return self._content.reserved_names

    def read(self) -> Plan:
        """Return the Plan. Raises ConfigError unless it is known to be the latest."""
        where = "Secret {}/{}".format(*self._name)
        if self.informer.error:
            raise ConfigError(f"{where} cannot be watched: {self.informer.error}")
        plan = self._content.plan
        if not isinstance(plan, Plan):
            raise ConfigError(f"{where}: {plan or 'There is no Plan in it. Is the controller running?'}")
        return plan

    async def write(self, plan: Plan, reserved_names: bytes | None) -> None:
        """Replace the content. Fails with 409 if anyone has written since the informer last heard."""
        namespace, name = self._name
        version = self._content.version
        data = {_PLAN_KEY: codec.encode(plan), _RESERVED_NAMES_KEY: reserved_names}
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, **({"resourceVersion": version} if version else {})},
            "data": {key: base64.b64encode(value).decode() for key, value in data.items() if value},
        }
        # Unlike a POST, an apply names the object, so RBAC can limit even its creation to this one Secret.
        written = await self._api.write(
            "PATCH", SECRETS.path(namespace, name), secret, "application/apply-patch+yaml"
        )
        if self._content.version == version:
            self.informer.objects[self._name] = _Content(
                written["metadata"]["resourceVersion"], plan, reserved_names
            )

    @property
    def _content(self) -> _Content:
        return self.informer.objects.get(self._name, _Content())


def fitted_to_a_secret(plan: Plan, reserved_names: bytes | None) -> Plan:
    """Only count the resources that are not Ready, if listing them would make the Secret too large."""
    room = _MOST_BYTES - len(reserved_names or b"")
    # JSON that takes half of the room fits however badly it compresses, so most Plans need no trial.
    if codec.size_of(plan) < room / 2 or len(codec.encode(plan)) <= room:
        return plan
    count = len(plan.not_ready.resources) + plan.not_ready.left_out
    return structs.replace(plan, not_ready=NotReadyList(left_out=count))


def _content_of(secret: Json) -> _Content:
    data = {key: base64.b64decode(text) for key, text in (secret.get("data") or {}).items()}
    plan: Plan | ConfigError | None
    try:
        plan = decode_plan(data[_PLAN_KEY]) if data.get(_PLAN_KEY) else None
    except ConfigError as error:
        plan = error
    return _Content(secret["metadata"]["resourceVersion"], plan, data.get(_RESERVED_NAMES_KEY))
