"""Divides a Plan between the edge pods and the broker pods, so that each learns only its own part."""

from msgspec import structs

from gateway.plan.model import Plan


def edge_part(plan: Plan) -> Plan:
    """Return the edge pods' Plan: the sources, which reach a broker by its URL. It holds no broker."""
    sources = (
        structs.replace(source, sink=structs.replace(source.sink, broker=None)) if source.sink else source
        for source in plan.sources
        if not source.is_ingress
    )
    return Plan(plan.password_key, tuple(sources), not_ready=plan.not_ready)


def broker_part(plan: Plan) -> Plan:
    """Return the brokers with their own addresses, and the schedules."""
    sources = tuple(source for source in plan.sources if source.is_ingress)
    return Plan(b"", sources, plan.brokers, plan.schedules, plan.not_ready)


def joined(edge: Plan, broker: Plan) -> Plan:
    """Put the two parts together again."""
    sources = (*broker.sources, *edge.sources)
    return Plan(edge.password_key, sources, broker.brokers, broker.schedules, edge.not_ready)
