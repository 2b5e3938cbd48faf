"""Divides a Plan between the edge pods and the broker pods, so that each learns only its own part."""

import hmac

from msgspec import structs

from gateway.plan.model import Endpoint, Plan, SinkLogin, SourcePlan

RELAY_HEADER = "gateway-relay"
"""Holds the proof that a request to a broker comes from an edge pod: the brokers' key, in hex."""
EDGE_LOGIN = "edge"
"""The name of the login with that proof. Every other login's name has a slash."""


def is_a_broker_pod(endpoint: Endpoint) -> bool:
    return endpoint.login is not None and endpoint.login.name == EDGE_LOGIN


def edge_part(plan: Plan) -> Plan:
    """Return the edge pods' Plan: the sources, which reach a broker by its URL. It holds no broker."""
    proof = SinkLogin(EDGE_LOGIN, RELAY_HEADER, _key_of_the_brokers(plan).hex())
    sources = (_over_http(source, proof) for source in plan.sources if not source.is_ingress)
    return Plan(plan.password_key, tuple(sources), not_ready=plan.not_ready)


def broker_part(plan: Plan) -> Plan:
    """Return the brokers with their own addresses, and the schedules."""
    sources = tuple(source for source in plan.sources if source.is_ingress)
    return Plan(_key_of_the_brokers(plan), sources, plan.brokers, plan.schedules, plan.not_ready)


def joined(edge: Plan, broker: Plan) -> Plan:
    """Put the two parts together again."""
    sources = (*broker.sources, *edge.sources)
    return Plan(edge.password_key, sources, broker.brokers, broker.schedules, edge.not_ready)


def _key_of_the_brokers(plan: Plan) -> bytes:
    """Derive a key that tells nothing about the one behind the producers' passwords."""
    return hmac.digest(plan.password_key, b"brokers", "sha256")


def _over_http(source: SourcePlan, proof: SinkLogin) -> SourcePlan:
    def reached(sink: Endpoint | None) -> Endpoint | None:
        return structs.replace(sink, broker=None, login=proof) if sink and sink.broker else sink

    return structs.replace(source, sink=reached(source.sink), refused_sink=reached(source.refused_sink))
