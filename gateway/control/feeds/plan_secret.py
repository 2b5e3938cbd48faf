"""The Secret in which a Plan travels from the controller to the pods."""

from collections.abc import Callable

from msgspec import structs

from gateway.control.kube.api import Api
from gateway.control.kube.watched_secret import WatchedSecret
from gateway.edge.auth.methods.table import METHODS
from gateway.errors import ConfigError
from gateway.plan import codec
from gateway.plan.model import NotReadyList, Plan
from gateway.stores.classes import STORE_CLASSES

_PLAN_KEY = "plan.json.gz"
_MOST_BYTES = 2**20

decode_plan = codec.PlanDecoder(
    store_types=[each.config_type for each in STORE_CLASSES],
    credential_types={each.plan_key: each.credential_type for each in METHODS},
).decode


class PlanSecret:
    """Reads and writes one Plan Secret. The caller must run `informer`, which keeps the content current."""

    def __init__(self, api: Api, namespace: str, name: str, changed: Callable[[], None]) -> None:
        self._secret = WatchedSecret(api, (namespace, name), _PLAN_KEY, _plan_or_error, changed)
        self._where = f"Secret {namespace}/{name}"
        self.informer = self._secret.informer

    @property
    def plan(self) -> Plan | None:
        """The Plan, if there is one that this version can read."""
        plan = self._secret.value
        return plan if isinstance(plan, Plan) else None

    def read(self) -> Plan:
        """Return the Plan. Raises ConfigError unless it is known to be the latest."""
        if self.informer.error:
            raise ConfigError(f"{self._where} cannot be watched: {self.informer.error}")
        plan = self._secret.value
        if not isinstance(plan, Plan):
            raise ConfigError(
                f"{self._where}: {plan or 'There is no Plan in it. Is the controller running?'}"
            )
        return plan

    async def write(self, plan: Plan) -> None:
        """Replace the Plan. Fails with 409 if anyone has written since the informer last heard."""
        await self._secret.write(plan, codec.encode(plan))


def fitted_to_a_secret(plan: Plan) -> Plan:
    """Only count the resources that are not Ready, if listing them would make the Secret too large."""
    # JSON that takes half of the room fits however badly it compresses, so most Plans need no trial.
    if codec.size_of(plan) < _MOST_BYTES / 2 or len(codec.encode(plan)) <= _MOST_BYTES:
        return plan
    count = len(plan.not_ready.resources) + plan.not_ready.left_out
    return structs.replace(plan, not_ready=NotReadyList(left_out=count))


def _plan_or_error(data: bytes) -> Plan | ConfigError:
    try:
        return decode_plan(data)
    except ConfigError as error:
        return error
