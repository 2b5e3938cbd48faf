"""All resources to one Plan. A broken resource never changes what another gets."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from gateway.plan.model import Plan, Route, SourcePlan
from gateway.plan.settings import Settings
from gateway.plan.sources import resolve_source
from gateway.plan.status import Problem, Status
from gateway.resources.catalog import Catalog

_NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Resolution:
    plan: Plan
    statuses: tuple[Status, ...]


def resolve(catalog: Catalog, settings: Settings) -> Resolution:
    plans: list[SourcePlan] = []
    statuses: list[Status] = []
    owners: dict[tuple[bool, Route], str] = {}
    # Oldest first, so that a newcomer cannot take a route. The sort keeps the order of files.
    for source in sorted(catalog.sources, key=lambda s: s.metadata.creation_timestamp or _NOT_YET_CREATED):
        plan, status = resolve_source(source, catalog, settings)
        claims = [(plan.public, route) for route in plan.routes]
        if owner := next((owners[claim] for claim in claims if claim in owners), None):
            message = (
                f"The source {owner} came first and has the same route. Give this one another spec.path."
            )
            conflict = Problem("RouteAssigned", "RouteConflict", message)
            status = replace(status, url=None, problems=(conflict, *status.problems))
        else:
            owners.update(dict.fromkeys(claims, plan.name))
            plans.append(plan)
        statuses.append(status)
    return Resolution(Plan(settings.password_key, tuple(plans)), tuple(statuses))
