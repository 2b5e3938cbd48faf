"""What a kind of resource has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from gateway.control.resolver.catalog import Pods
from gateway.control.resolver.kinds.status_fields import StatusField
from gateway.control.resolver.names.exclusive import ExclusiveName
from gateway.control.resolver.scope import Hub, Scope
from gateway.control.resolver.status import Status
from gateway.control.resources.destination import Destination
from gateway.control.resources.model import ObjectKey, Rejected, ServedObject
from gateway.plan.model import BrokerPlan, SchedulePlan, SourcePlan, TriggerPlan

R = TypeVar("R", bound=ServedObject)

ADDRESSABLE_LABELS = ("duck.knative.dev/addressable",)
SOURCE_LABELS = ("eventing.knative.dev/source", "duck.knative.dev/source")


class ServedWith(StrEnum):
    """What a cluster needs before the controller watches a kind. Files serve every kind."""

    EDGE = "edge"
    """Only edge pods, which every install has."""
    BROKERS = "brokers"
    """Broker pods."""
    STANDALONE = "standalone"
    """Broker pods, and no Knative."""

    @property
    def pods(self) -> Pods:
        return Pods.EDGE if self is ServedWith.EDGE else Pods.BROKER


class PlanParts(NamedTuple):
    """What one resource adds to the Plan."""

    source: SourcePlan | None = None
    broker: BrokerPlan | None = None
    trigger: TriggerPlan | None = None
    """The driver adds this to the broker that `Kind.parent` names."""
    schedule: SchedulePlan | None = None


class Resolved(NamedTuple):
    """The result of resolving one resource."""

    status: Status
    parts: PlanParts


class NamespaceLimit(NamedTuple):
    """How many resources of some kinds one namespace may have in a cluster."""

    what: str
    most: int


class Summary(NamedTuple):
    """A condition that follows from a status as a whole, and has a reason even when it is True."""

    condition: str
    holds: bool
    reason: str


class Kind(ABC, Generic[R]):
    """One kind of resource: how it looks in a cluster, what it claims, and what it adds to the Plan.

    The driver selects the resources (`alias_of`, `parent`, `as_hub`, `is_ours`), takes their claims
    (`closed_route`, `namespace_limit`, `exclusive_names`), and then calls `resolve`, or `paused` for a
    resource that cannot run. The controller calls `references` beforehand, to learn what to fetch.

    A method that takes a `Rejected` is also called for an invalid resource, and has only its metadata and
    `Rejected.guess` to work from. Any method may raise: the driver then closes that one resource, and puts
    the cause in its status. A method may be called several times in one pass, so it must have no side
    effects.
    """

    model: type[R]
    """The model of its YAML. That needs a field `spec`, whose docstring describes the kind in its CRD."""
    served_with: ServedWith
    """EDGE for a kind of HTTP source or target. Brokers, triggers and schedules need one of the other two."""
    conditions: tuple[str, ...]
    """Its conditions besides Ready and Deployed."""
    status_fields: tuple[StatusField, ...]
    """What it shows under `status`, besides conditions. `status_fields` has common ones."""
    columns: Mapping[str, str] = MappingProxyType({})
    """What `kubectl get` shows besides readiness: a JSONPath for each title."""
    labels: tuple[str, ...] = ()
    """Labels of its CRD, by which Knative's tools recognise it."""
    categories: tuple[str, ...] = ()
    """Names besides `all` and `knative` under which `kubectl get` lists it."""
    parent_condition: str | None = None
    """For a kind of trigger, the condition that tells whether its broker is Ready."""
    switch: str | None = None
    """The name by which an operator turns it on, if that is not its own. Kinds may share a switch."""
    runs_under_original_crd = False
    """Whether another project's CRD for it has every key of the model. The chart then leaves that CRD be."""

    def plan_name(self, key: ObjectKey) -> str:
        """Name the resource in the Plan, and so in metrics. The name must end with `namespace/name`."""
        return f"{key.kind.lower()}/{key.path}"

    def alias_of(self, resource: R | Rejected, scope: Scope) -> ObjectKey | None:
        """Name the hub that runs in this resource's place. The resource then only shows that hub's state."""
        return None

    def parent(self, resource: R | Rejected) -> ObjectKey | None:
        """For a kind of trigger, name the broker or channel that it takes events from."""
        return None

    def subscriber(self, resource: R) -> Destination | None:
        """For a kind of trigger, return its subscriber as written, by which a restore is recognised."""
        return None

    def as_hub(self, resource: R | Rejected, scope: Scope) -> Hub | None:
        """For a kind of broker or channel, describe it to its triggers."""
        return None

    def is_ours(self, resource: R | Rejected, scope: Scope) -> bool:
        """Whether this gateway runs the resource. Another controller's resources are left alone."""
        return True

    @abstractmethod
    def references(self, resource: R, scope: Scope) -> Iterable[ObjectKey]:
        """Name the sinks, Secrets and ConfigMaps that `resolve` will look up. The controller fetches them."""

    def closed_route(self, resource: R | Rejected, scope: Scope) -> SourcePlan | None:
        """Claim the resource's routes, by returning a source with no sink, which gives every request a 503.

        A kind that takes HTTP requests must override this, or its routes are not checked for conflicts. Use
        `plan_name` as the name, and get the routes from an address template in `scope.settings`. `resolve`
        must return a source with the same name and routes.
        """
        return None

    def namespace_limit(self, resource: R | Rejected, scope: Scope) -> NamespaceLimit | None:
        """Return the limit that the resource counts against in a cluster, if there is one."""
        return None

    def exclusive_names(self, resource: R | Rejected, scope: Scope) -> Iterable[ExclusiveName]:
        """Claim the streams, topics and groups that the resource uses."""
        return ()

    @abstractmethod
    def resolve(self, resource: R, scope: Scope) -> Resolved:
        """Return the resource's status and its parts of the Plan. Raise Unresolved if nothing of it can run.

        `resolve_sink` resolves a sink, and `resolve_access` resolves credentials.
        """

    def paused(self, resource: R | Rejected, scope: Scope) -> PlanParts:
        """Return what stays in the Plan while the resource cannot run, so that its backlog is kept."""
        return PlanParts()

    def summaries(self, status: Status) -> Iterable[Summary]:
        """Return the conditions that only other tools need, such as a column of the original CRD."""
        return ()


@dataclass(frozen=True)
class Resource:
    """One object of a kind in the table, valid or not."""

    kind: Kind[Any]
    written: Any
    """An instance of the kind's model, or a Rejected."""

    @property
    def key(self) -> ObjectKey:
        key: ObjectKey = self.written.key
        return key
