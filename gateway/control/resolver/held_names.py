"""Reads from a Plan who holds each route, stream, topic and group."""

from collections.abc import Iterator

from gateway.control.resolver.holders import Holders
from gateway.control.resolver.names.kafka import group_claim
from gateway.plan.model import BrokerPlan, Plan
from gateway.stores.classes import class_of
from gateway.stores.kafka.config import KafkaConfig
from gateway.stores.kafka.names import topic_claims


def holders_in(plan: Plan, in_cluster: bool) -> Holders:
    routes = ((source.name, source.public, route) for source in plan.sources for route in source.routes)
    generations = (
        (broker.name, trigger.name, trigger.generation)
        for broker in plan.brokers
        for trigger in broker.triggers
        if trigger.generation
    )
    return Holders(frozenset(routes), frozenset(names_held_in(plan, in_cluster)), frozenset(generations))


def names_held_in(plan: Plan, in_cluster: bool) -> Iterator[tuple[str, str]]:
    """Pair each stream, topic and group with its holder's name in the Plan."""
    for broker in plan.brokers:
        yield from ((text, broker.name) for text in names_held_by(broker, in_cluster))
        if isinstance(broker.store, KafkaConfig):
            if not broker.store.is_external:
                yield from ((text, broker.name) for text in topic_claims(broker.store.topic))
            for trigger in broker.triggers:
                yield group_claim(trigger.group.removesuffix(trigger.generation)), trigger.name


def names_held_by(broker: BrokerPlan, in_cluster: bool) -> tuple[str, ...]:
    """Name the streams or topics that hold the broker's events, whether it runs or is paused."""
    if broker.store is None:
        return broker.held_names
    return tuple(class_of(broker.store).exclusive_names(broker.store, in_cluster))
