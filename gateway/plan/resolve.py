"""All resources to one Plan. A broken resource never changes what another gets."""

from dataclasses import dataclass

from gateway.plan.model import Plan, Route, SourcePlan
from gateway.plan.settings import Settings
from gateway.plan.shares import Shares, size_of
from gateway.plan.sources import resolve_rejected, resolve_source, route_only
from gateway.plan.status import Problem, Status, Unresolved
from gateway.resources.catalog import Catalog
from gateway.resources.rejected import Rejected


@dataclass(frozen=True)
class Resolution:
    plan: Plan
    statuses: tuple[Status, ...]


def resolve(catalog: Catalog, settings: Settings, previous: Plan | None = None) -> Resolution:
    """`previous` gives only what cannot be known now: an invalid source's route, or an unread sink."""
    before = {source.name: source for source in previous.sources} if previous else {}
    resolved = [
        resolve_rejected(source, settings, before.get(source.key.path))
        if isinstance(source, Rejected)
        else resolve_source(source, catalog, settings, before.get(source.key.path))
        for source in catalog.sources
    ]
    shares = settings.cluster and Shares(
        settings.cluster.plan_size, ((status.key.namespace, size_of(plan)) for plan, status in resolved)
    )
    plans: list[SourcePlan] = []
    statuses: list[Status] = []
    owners: dict[tuple[bool, Route], str] = {}
    for plan, status in resolved:
        claims = [(plan.public, route) for route in plan.routes]
        if owner := next((owners[claim] for claim in claims if claim in owners), None):
            message = (
                f"The source {owner} came first and has the same route. Give this one another spec.path."
            )
            statuses.append(status.undeployed(Problem("Deployed", "RouteConflict", message)))
            continue
        owners.update(dict.fromkeys(claims, plan.name))
        fitted, status = _fit(plan, status, shares) if shares else (plan, status)
        plans += [fitted] if fitted else []
        statuses.append(status)
    return Resolution(Plan(settings.password_key, tuple(plans)), tuple(statuses))


def _fit(plan: SourcePlan, status: Status, shares: Shares) -> tuple[SourcePlan | None, Status]:
    try:
        shares.take(status.key.namespace, size_of(plan))
    except Unresolved as error:
        stub = route_only(plan.name, plan.routes, plan.public)
        has_room = shares.take_reserve(status.key.namespace, size_of(stub))
        return stub if has_room else None, status.undeployed(error.problem("Deployed"))
    return plan, status
