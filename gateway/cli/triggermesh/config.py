"""The config file of TriggerMesh's brokers, and its Plan: one broker, which takes events on every path."""

from typing import Annotated

from msgspec import structs
from pydantic import AfterValidator, Field

from gateway.control.resolver.kinds.triggers import planned_delivery
from gateway.control.resources.delivery import BackoffPolicy, Retries
from gateway.control.resources.destination import Destination
from gateway.control.resources.filters import Filter
from gateway.control.resources.triggermesh_rules import AnyCaseModel, Bounds, delivery_spec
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
from gateway.values.fields import Duration
from gateway.values.urls import http_url


def _is_url_or_empty(text: str) -> str:
    if text:
        http_url(text)
    return text


_Url = Annotated[str, AfterValidator(_is_url_or_empty)]


class DeliveryOptions(AnyCaseModel):
    retry: Retries | None = None
    backoff_policy: BackoffPolicy | None = None
    backoff_delay: Duration | None = None
    dead_letter_url: _Url | None = Field(None, alias="deadLetterURL")


class TargetConfig(AnyCaseModel):
    url: _Url | None = None
    delivery_options: DeliveryOptions | None = None


class TriggerConfig(AnyCaseModel):
    filters: list[Filter] | None = None
    target: TargetConfig | None = None
    delivery_options: DeliveryOptions | None = None
    bounds: Bounds | None = None


class Ingest(AnyCaseModel):
    user: str | None = None
    password: str | None = Field(None, repr=False)


class BrokerConfig(AnyCaseModel):
    ingest: Ingest | None = None
    triggers: dict[str, TriggerConfig | None] | None = None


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
