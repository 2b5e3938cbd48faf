"""Picks the resources that this gateway runs, and finds the objects that they refer to."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gateway.control.resolver.kinds.kind import Resource
from gateway.control.resolver.kinds.table import kind_of
from gateway.control.resolver.scope import Hub, Scope
from gateway.control.resolver.status import DEPLOYED, UNSUPPORTED_KIND, Problem, Status
from gateway.control.resolver.steps.boundary import Boundary
from gateway.control.resources.kinds.event_policy import EventPolicy
from gateway.control.resources.kinds.unsupported import UnsupportedObject
from gateway.control.resources.model import ObjectKey, Rejected

References = dict[ObjectKey, set[str]]
"""Objects, each with the namespaces of the resources that refer to it."""


class Selection(NamedTuple):
    resources: list[Resource]
    """Brokers and channels come first, and then the rest. Both are oldest first."""
    parent_of: dict[ObjectKey, ObjectKey]
    scope: Scope
    """The scope that was passed in, with `aliases`, `parents` and `hubs` filled in."""
    aliases: list[Resource]
    """The aliases of our hubs. They get a status, and no claims or parts of the Plan."""


def select(scope: Scope, boundary: Boundary) -> Selection:
    """Return the resources to resolve: all but other controllers' and those in unread namespaces."""
    catalog = scope.catalog
    candidates = [
        Resource(kind, found)
        for key, found in catalog.objects.items()
        if (kind := kind_of(found)) and not catalog.unread(kind.served_with.pods, key.namespace, kind.model)
    ]
    parent_of: dict[ObjectKey, ObjectKey] = {}
    hubs: dict[ObjectKey, Hub] = {}
    aliases: dict[ObjectKey, ObjectKey] = {}
    for resource in candidates:
        with boundary.around(resource.key):
            if parent := resource.kind.parent(resource.written):
                parent_of[resource.key] = parent
            if target := resource.kind.alias_of(resource.written, scope):
                aliases[resource.key] = target
            elif hub := resource.kind.as_hub(resource.written, scope):
                hubs[resource.key] = hub
    parent_of = {key: aliases.get(parent, parent) for key, parent in parent_of.items()}

    # Whether a hub is ours can depend on its having triggers, and a trigger is ours if its hub is.
    scope = replace(scope, aliases=aliases, parents=frozenset(parent_of.values()))
    our_hubs = _ours([each for each in candidates if each.key in hubs], scope, boundary)
    scope = replace(scope, hubs={each.key: hubs[each.key] for each in our_hubs})
    others = [each for each in candidates if each.key not in hubs and each.key not in aliases]
    our_aliases = [each for each in candidates if aliases.get(each.key) in scope.hubs]
    return Selection([*our_hubs, *_ours(others, scope, boundary)], parent_of, scope, our_aliases)


def references(scope: Scope) -> References:
    """Name every sink, Secret and ConfigMap that our resources refer to.

    A ConfigMap can name a Secret, so the result may grow once the ConfigMaps are in the catalog.
    """
    boundary = Boundary()
    resources, _, scope, _ = select(scope, boundary)
    found: References = {}
    for resource in resources:
        if not isinstance(resource.written, Rejected):
            with boundary.around(resource.key):
                for key in resource.kind.references(resource.written, scope):
                    found.setdefault(key, set()).add(resource.key.namespace)
    return found


def unsupported_statuses(scope: Scope) -> list[Status]:
    """Report the objects in the files that are of Knative's or TriggerMesh's kinds, and that we do not run.

    If they were skipped like a Deployment, events would silently miss a step or a guard. The exception is one
    that runs elsewhere, and is here only to give a sink its address.
    """
    keys = [key for key, found in scope.catalog.objects.items() if isinstance(found, UnsupportedObject)]
    if not keys or scope.settings.cluster:
        return []
    sinks = references(scope)
    statuses = []
    for key in keys:
        if not (key in sinks and (scope.catalog.addressable(key) or scope.settings.given_address(key))):
            effect = "closes the brokers that it covers" if key.kind == EventPolicy.KIND else "has no effect"
            message = f"The gateway does not run {key.kind}.{key.group}, so this {effect}."
            message += " Remove it from the files."
            statuses.append(Status(key, problems=(Problem(DEPLOYED, UNSUPPORTED_KIND, message),)))
    return statuses


def _ours(candidates: Iterable[Resource], scope: Scope, boundary: Boundary) -> list[Resource]:
    ours = []
    for resource in candidates:
        is_ours = True
        with boundary.around(resource.key):
            is_ours = resource.kind.is_ours(resource.written, scope)
        if is_ours:
            ours.append(resource)
    return ours
