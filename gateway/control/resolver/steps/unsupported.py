"""Statuses for Knative's and TriggerMesh's kinds that stand in the files, and that the gateway does not run.

If they were skipped like a Deployment, events would silently miss a step or a guard.
"""

from gateway.control.resolver.scope import Scope
from gateway.control.resolver.sinks.destinations import given_address
from gateway.control.resolver.status import DEPLOYED, Problem, Status
from gateway.control.resolver.steps.selection import references
from gateway.control.resources.kinds.event_policy import EventPolicy
from gateway.control.resources.kinds.unsupported import UnsupportedObject

UNSUPPORTED_KIND = "UnsupportedKind"


def unsupported_statuses(scope: Scope) -> list[Status]:
    """Report each such object, unless it runs elsewhere and is here only to give a sink its address."""
    keys = [key for key, found in scope.catalog.objects.items() if isinstance(found, UnsupportedObject)]
    if not keys or scope.settings.cluster:
        return []
    sinks = references(scope)
    statuses = []
    for key in keys:
        if not (key in sinks and (scope.catalog.addressable(key) or given_address(key, scope.settings))):
            effect = "closes the brokers that it covers" if key.kind == EventPolicy.KIND else "has no effect"
            message = f"The gateway does not run {key.kind}.{key.group}, so this {effect}."
            message += " Remove it from the files."
            statuses.append(Status(key, problems=(Problem(DEPLOYED, UNSUPPORTED_KIND, message),)))
    return statuses
