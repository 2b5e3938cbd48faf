"""Turns a TriggerMesh broker's config into a Plan of one broker, which takes events on every path."""

from msgspec import structs

from gateway.cli.triggermesh.config import BrokerConfig, DeliveryOptions, Ingest, TargetConfig, TriggerConfig
from gateway.control.resolver.kinds.triggers import planned_delivery
from gateway.control.resources.destination import Destination
from gateway.control.resources.triggermesh_rules import delivery_spec
from gateway.edge.auth import passwords
from gateway.edge.auth.methods.basic import BasicMethod
from gateway.edge.auth.users import Login
from gateway.errors import ConfigError
from gateway.plan.model import (
    Access,
    BrokerPlan,
    Delivery,
    Endpoint,
    Plan,
    Route,
    SourcePlan,
    Start,
    TriggerPlan,
)
from gateway.stores.redis.config import RedisConfig


def plan_for(config: BrokerConfig, broker: BrokerPlan, password_key: bytes) -> tuple[Plan, list[str]]:
    """Return the Plan, and notes on what is not applied. Raises ConfigError."""
    itself = Endpoint("http://localhost/", broker=broker.name)
    triggers, notes = [], []
    for name, written in (config.triggers or {}).items():
        trigger = _trigger(name, written or TriggerConfig(), broker, itself)
        if not trigger.ready:
            notes.append(f"The trigger {name!r} has no target, so it is paused and its events wait.")
        if written and written.bounds and not isinstance(broker.store, RedisConfig):
            notes.append(f"The bounds of {name!r} are not applied: they need redis-broker.")
        triggers.append(trigger)
    access = _access(config.ingest or Ingest(), broker.name, password_key)
    ingress = SourcePlan(broker.name, (Route("/"),), access, itself, is_ingress=True)
    return Plan(password_key, (ingress,), (structs.replace(broker, triggers=tuple(triggers)),)), notes


def _access(ingest: Ingest, owner: str, key: bytes) -> Access | None:
    if not (ingest.user or ingest.password):
        return None
    if not ingest.user or ":" in ingest.user:
        raise ConfigError("ingest.password needs ingest.user, which cannot hold a colon.")
    try:
        stored = (ingest.password or "").encode()
        login = Login(ingest.user, passwords.verifier_for(stored, key, f"{owner}/{ingest.user}"))
        return Access({BasicMethod.plan_key: (login,)}, producers={})
    except ValueError as error:
        raise ConfigError(f"ingest.password {error}.") from None


def _trigger(name: str, config: TriggerConfig, broker: BrokerPlan, itself: Endpoint) -> TriggerPlan:
    target = config.target or TargetConfig()
    delivery = _delivery(config.delivery_options or target.delivery_options)
    redis = broker.store if isinstance(broker.store, RedisConfig) else None
    ready = bool(target.url or delivery.dead_letter)
    return TriggerPlan(
        name=name,
        group=redis.group_of(name) if redis else name,
        ready=ready,
        subscriber=Endpoint(target.url) if target.url else None,
        reply=itself,
        filters=tuple(each.plain() for each in config.filters or ()),
        filters_while_paused=not ready,
        delivery=delivery,
        start=config.bounds.applied_to(Start()) if redis and config.bounds else Start(),
    )


def _delivery(options: DeliveryOptions | None) -> Delivery:
    if options is None:
        return planned_delivery(None, None)
    url = options.dead_letter_url
    dead_letter = Destination.model_construct(uri=url) if url else None
    spec = delivery_spec(options.retry, options.backoff_policy, options.backoff_delay, dead_letter)
    return planned_delivery(spec, Endpoint(url) if url else None)
