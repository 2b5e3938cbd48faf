"""Resolves all resources to one Plan, each inside a boundary of its own."""

from collections import defaultdict
from dataclasses import dataclass, replace

from msgspec import structs

from gateway.control.resolver.catalog import Catalog, Pods
from gateway.control.resolver.kinds.kind import PlanParts, Resolved, Resource
from gateway.control.resolver.kinds.table import KINDS
from gateway.control.resolver.names.holdings import ByNamespace, Holdings
from gateway.control.resolver.names.trigger_owners import TriggerOwner
from gateway.control.resolver.scope import Scope
from gateway.control.resolver.settings import PlanSize, Settings
from gateway.control.resolver.status import (
    DEPLOYED,
    INVALID_SPEC,
    PARENT_NOT_READY,
    Problem,
    Status,
    Unresolved,
)
from gateway.control.resolver.steps.boundary import Boundary
from gateway.control.resolver.steps.claims import take_claims
from gateway.control.resolver.steps.not_ready import (
    BYTES_IN_A_CLUSTER,
    BYTES_IN_FILES,
    entry_for,
    fitted_list,
)
from gateway.control.resolver.steps.plan_size import PlanBudget
from gateway.control.resolver.steps.selection import select, unsupported_statuses
from gateway.control.resolver.steps.unread import unread_part
from gateway.control.resolver.steps.url_passwords import with_password_notes
from gateway.control.resolver.tokens import SenderIdentity, SenderLogins, WantedTokens
from gateway.control.resources.kinds.target import CloudEventsTarget
from gateway.control.resources.model import ObjectKey, Rejected
from gateway.plan.codec import size_of
from gateway.plan.model import NotReadyList, Plan, TriggerPlan


@dataclass(frozen=True)
class Resolution:
    plan: Plan
    statuses: tuple[Status, ...]
    holdings: Holdings
    """To be saved, and passed to the next call."""
    wanted_tokens: WantedTokens
    """To be fetched, and put in the next call's Catalog."""


def resolve(catalog: Catalog, settings: Settings, before: Holdings | None = None) -> Resolution:
    """Make the Plan and every status. No resource can make this raise. `before` is from the last call."""
    return _Pass(Scope(catalog, settings, before or Holdings())).resolution()


class _Pass:
    """One pass over a catalog."""

    def __init__(self, scope: Scope) -> None:
        self._boundary = Boundary()
        self._resources, self._parent_of, self._scope, self._aliases = select(scope, self._boundary)
        self._unread = unread_part(scope.before.plan, scope.catalog)
        self._claims = take_claims(self._resources, self._scope, self._unread, self._boundary)
        self._outcomes: dict[ObjectKey, Resolved] = {}

    def resolution(self) -> Resolution:
        self._find_hub_addresses()
        for resource in self._resources:
            self._outcomes[resource.key] = self._resolve(resource)
        if policy := self._scope.settings.cluster:
            for pods in Pods:
                self._fit(pods, policy.plan_size)
        owners = self._assign_generations()
        for alias in self._aliases:
            self._outcomes[alias.key] = Resolved(self._status_of_alias(alias), PlanParts())
        by_kind = sorted([*self._resources, *self._aliases], key=lambda resource: KINDS.index(resource.kind))
        statuses = [self._outcomes[resource.key].status for resource in by_kind]
        # Even a sender that was cut for its size wants its tokens. Without them it would fit, and ask again.
        wanted_tokens = {
            SenderIdentity.of(resource.written): identity.audiences
            for resource in self._resources
            if (identity := self._outcomes[resource.key].status.identity)
        }
        unsupported = unsupported_statuses(self._scope)
        statuses += unsupported
        plan = structs.replace(self._plan(), not_ready=self._not_ready(unsupported))
        return Resolution(plan, tuple(statuses), self._holdings(plan, statuses, owners), wanted_tokens)

    def _find_hub_addresses(self) -> None:
        """Resolve the hubs once in advance, because any resource, even a hub, may have one as its sink."""
        hubs = {}
        for resource in self._resources:
            if hub := self._scope.hubs.get(resource.key):
                parts = self._resolve(resource).parts
                address = parts.source and parts.source.sink
                hubs[resource.key] = replace(hub, plan=parts.broker, address=address) if address else hub
        self._scope = replace(self._scope, hubs=hubs)

    def _resolve(self, resource: Resource) -> Resolved:
        key = resource.key
        outcome = Resolved(Status(key), PlanParts())
        if isinstance(resource.written, Rejected):
            status = outcome.status.undeployed(Problem(DEPLOYED, INVALID_SPEC, resource.written.message))
            return self._closed(resource, status)
        scope = self._scope
        logins = SenderLogins(
            None if key in scope.hubs else SenderIdentity.of(resource.written), scope.catalog.tokens
        )
        with self._boundary.around(key):
            status, parts = resource.kind.resolve(resource.written, replace(scope, logins=logins))
            outcome = Resolved(with_password_notes(logins.added_to(status), resource.written.spec), parts)
            # Raises here, and not when the whole Plan is written, if a part cannot be encoded.
            _size(outcome.parts)
        if problem := self._boundary.problems.get(key):
            return self._closed(resource, outcome.status.undeployed(problem))
        return outcome

    def _status_of_alias(self, alias: Resource) -> Status:
        """Repeat the status of the hub that runs in the alias's place."""
        if isinstance(alias.written, Rejected):
            return Status(alias.key, problems=(Problem(DEPLOYED, INVALID_SPEC, alias.written.message),))
        hub = self._scope.aliases[alias.key]
        return replace(self._outcomes[hub].status, key=alias.key, notes=(f"It runs as {hub}.",))

    def _closed(self, resource: Resource, status: Status) -> Resolved:
        """Return the outcome for a resource that cannot run: a route that gives 503, and a paused store."""
        parts = PlanParts()
        with self._boundary.around(resource.key):
            wanted = resource.kind.paused(resource.written, self._scope)
            # A trigger whose filters cannot be encoded must still keep its backlog.
            parts = _essential(wanted)
            _size(wanted)
            parts = wanted
        if resource.key in self._claims.refused:
            # Even a paused trigger would use its group.
            parts = parts._replace(trigger=None)
        if parts.broker:
            names = self._claims.names.get(resource.key, ())
            held = tuple(name.key for name in names if not name.is_reserved)
            parts = parts._replace(broker=structs.replace(parts.broker, held_names=held))
        if route := self._claims.routes.get(resource.key):
            parts = parts._replace(source=route.closed(status.summary))
        return Resolved(status, parts)

    def _fit(self, pods: Pods, limits: PlanSize) -> None:
        """Close the resources that do not fit in these pods' Plan, newest first."""
        resources = [each for each in self._resources if each.kind.served_with.pods is pods]
        resources.sort(key=lambda each: each.key in self._claims.refused)
        sizes = {each.key: _size(_essential(self._outcomes[each.key].parts)) for each in resources}
        kept = pods.part_of(self._unread)
        room = limits.total - sum(map(size_of, (*kept.sources, *kept.brokers, *kept.schedules)))
        budget = PlanBudget(
            replace(limits, total=room), ((key.namespace, size) for key, size in sizes.items())
        )

        cut: set[ObjectKey] = set()
        for resource in resources:
            key = resource.key
            status = self._outcomes[key].status
            if (parent := self._parent_of.get(key)) in cut:
                condition = resource.kind.parent_condition or DEPLOYED
                problem = Problem(condition, PARENT_NOT_READY, f"{parent} is not Ready.")
                self._outcomes[key] = Resolved(status.undeployed(problem), PlanParts())
                continue
            try:
                if sizes[key]:
                    budget.take(key.namespace, sizes[key])
            except Unresolved as error:
                cut.add(key)
                closed = self._closed(
                    resource, status if key in self._claims.refused else status.undeployed(error.problem())
                )
                has_room = budget.take_reserve(key.namespace, _size(_essential(closed.parts)))
                self._outcomes[key] = closed if has_room else closed._replace(parts=PlanParts())
        for resource in resources:
            self._fit_paused_filters(resource.key, budget)

    def _fit_paused_filters(self, key: ObjectKey, budget: PlanBudget) -> None:
        """Keep a paused trigger's filters if there is spare room for them.

        They only save room in the store, so they come last, and never cost another resource its place.
        """
        outcome = self._outcomes[key]
        essential = _essential(outcome.parts)
        if essential is not outcome.parts and not budget.take_spare(
            key.namespace, taken=_size(essential), wanted=_size(outcome.parts)
        ):
            self._outcomes[key] = outcome._replace(parts=essential)

    def _assign_generations(self) -> ByNamespace[TriggerOwner]:
        """Give each trigger its generation, and return the owners that have to be remembered."""
        before = self._scope.before
        known = {owner.key: owner for listed in before.owners.values() for owner in listed}
        in_last_plan = {(broker, name): generation for broker, name, generation in before.generations}
        owners: dict[str, list[TriggerOwner]] = defaultdict(list)
        for resource in self._resources:
            key, written = resource.key, resource.written
            status, parts = self._outcomes[key]
            if not (trigger := parts.trigger):
                continue
            broker = self._scope.hubs[self._parent_of[key]].plan_name
            subscriber = None if isinstance(written, Rejected) else resource.kind.subscriber(written)
            owner = TriggerOwner.of(key.namespace, broker, trigger, written.metadata.uid, subscriber)
            if owner.key in known:
                owner = owner.after(known[owner.key])
            else:
                # If the record was lost, a successor must not go back to its predecessor's events.
                owner = structs.replace(owner, generation=in_last_plan.get((broker, trigger.name), ""))
            if owner.uid or owner.generation or owner.key in known:
                owners[key.namespace].append(owner)
            if generation := owner.generation:
                trigger = structs.replace(trigger, group=trigger.group + generation, generation=generation)
                self._outcomes[key] = Resolved(status, parts._replace(trigger=trigger))
        return {namespace: tuple(listed) for namespace, listed in owners.items()}

    def _holdings(self, plan: Plan, statuses: list[Status], owners: ByNamespace[TriggerOwner]) -> Holdings:
        """Return what this pass leaves to the next."""
        targets = frozenset(status.key for status in statuses if CloudEventsTarget.is_kind_of(status.key))
        return (
            replace(self._scope.before, running_targets=targets, problem=None)
            .with_plan(plan, in_cluster=self._scope.settings.cluster is not None)
            .with_reservations(self._claims.reserved)
            .with_owners(owners)
        )

    def _not_ready(self, unsupported: list[Status]) -> NotReadyList:
        """List the hubs first, since other faults follow from theirs, and then the newest resources."""
        hubs = self._scope.hubs
        entries = []
        for key in [*hubs, *(key for key in reversed(self._outcomes) if key not in hubs)]:
            status, parts = self._outcomes[key]
            hub = hubs.get(self._parent_of.get(key, key))
            entries.append(entry_for(status, parts, hub.plan_name if hub else None))
        entries += (entry_for(status, PlanParts()) for status in unsupported)
        room = BYTES_IN_A_CLUSTER if self._scope.settings.cluster else BYTES_IN_FILES
        return fitted_list(filter(None, entries), room)

    def _plan(self) -> Plan:
        parts = {key: outcome.parts for key, outcome in self._outcomes.items()}
        triggers: dict[ObjectKey, list[TriggerPlan]] = defaultdict(list)
        for key, each in parts.items():
            if each.trigger:
                triggers[self._parent_of[key]].append(each.trigger)
        brokers = [
            structs.replace(each.broker, triggers=tuple(triggers[key]))
            for key, each in parts.items()
            if each.broker
        ]
        unread = self._unread
        return Plan(
            password_key=self._scope.settings.password_key,
            sources=(*(each.source for each in parts.values() if each.source), *unread.sources),
            brokers=(*brokers, *unread.brokers),
            schedules=(*(each.schedule for each in parts.values() if each.schedule), *unread.schedules),
        )


def _essential(parts: PlanParts) -> PlanParts:
    """Return the parts without a paused trigger's filters. Such a trigger then keeps every event."""
    if parts.trigger and parts.trigger.filters_while_paused:
        return parts._replace(trigger=structs.replace(parts.trigger, filters=(), filters_while_paused=False))
    return parts


def _size(parts: PlanParts) -> int:
    return sum(size_of(part) for part in parts if part)
