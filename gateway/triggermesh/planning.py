"""Turns a TriggerMesh broker's config into a Plan of one broker, which takes events on every path."""

from msgspec import structs

from gateway.broker.stores.redis.config import RedisConfig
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
from gateway.triggermesh.config import (
    Bounds,
    BrokerConfig,
    DeliveryOptions,
    Ingest,
    TargetConfig,
    TriggerConfig,
)
from gateway.values import quantities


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
        group=f"{redis.group_prefix}.{name}" if redis else name,
        ready=ready,
        subscriber=Endpoint(target.url) if target.url else None,
        reply=itself,
        filters=tuple(each.plain() for each in config.filters or ()),
        filters_while_paused=not ready,
        delivery=delivery,
        start=_start(config.bounds) if redis and config.bounds else Start(),
    )


def _delivery(options: DeliveryOptions | None) -> Delivery:
    if options is None:
        return Delivery(outlasts_outages=True)
    outlasts_outages = options.retry is None and not options.dead_letter_url
    return Delivery(
        retries=options.retry or 0,
        # At a constant 0.2 s, a day of retries would be 400,000 attempts at one event.
        policy=options.backoff_policy or ("exponential" if outlasts_outages else "constant"),
        delay=quantities.seconds(options.backoff_delay or "PT0.2S"),
        dead_letter=Endpoint(options.dead_letter_url) if options.dead_letter_url else None,
        outlasts_outages=outlasts_outages,
    )


def _start(bounds: Bounds) -> Start:
    """Turn bounds into Redis ids, which begin with a time in milliseconds. An id wins over a date."""
    ends = []
    for end in ("start", "end"):
        date = getattr(bounds.by_date, end, None)
        ends.append(getattr(bounds.by_id, end, None) or (date and str(max(int(date.timestamp() * 1000), 0))))
    return Start(after_id=ends[0], before_id=ends[1])
