"""What stays in the Plan for a namespace, or a kind in it, that the controller cannot read.

While the failure may be temporary, the last entries stay as they are. Once the API server has clearly denied
access, they are closed, because nobody could revoke their passwords any more. Closed sources keep their
routes, closed brokers keep their backlogs, and schedules stop.
"""

from gateway.control.resolver.catalog import Catalog, Pods, Unread
from gateway.control.resolver.kinds.table import KINDS
from gateway.control.resolver.names.holdings import names_held_by
from gateway.control.resources.model import ObjectKey, group_of
from gateway.plan.model import BrokerPlan, Plan


def unread_part(previous: Plan, catalog: Catalog) -> Plan:
    """Return the entries of the last Plan whose namespaces or kinds cannot be read now."""

    def unread(name: str) -> Unread | None:
        return _why_unread(name, Pods.BROKER, catalog)

    sources = [
        source if why.is_transient else source.closed(why.message)
        for source in previous.sources
        if (why := _why_unread(source.name, Pods.BROKER if source.is_ingress else Pods.EDGE, catalog))
    ]
    brokers = [
        broker
        if why.is_transient
        else BrokerPlan(broker.name, held_names=names_held_by(broker, in_cluster=True))
        for broker in previous.brokers
        if (why := unread(broker.name))
    ]
    schedules = [
        schedule for schedule in previous.schedules if (why := unread(schedule.name)) and why.is_transient
    ]
    return Plan(previous.password_key, tuple(sources), tuple(brokers), tuple(schedules))


def _why_unread(plan_name: str, pods: Pods, catalog: Catalog) -> Unread | None:
    """Return why the resource behind an entry of the Plan cannot be read, or None if it can."""
    namespace, name = plan_name.split("/")[-2:]
    for kind in KINDS:
        key = ObjectKey(group_of(kind.model.API_VERSION), kind.model.KIND, namespace, name)
        if kind.served_with.pods is pods and kind.plan_name(key) == plan_name:
            return catalog.unread(pods, namespace, kind.model)
    return catalog.unread(pods, namespace)
