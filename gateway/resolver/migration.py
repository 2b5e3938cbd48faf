"""Sorts the objects of a TriggerMesh or Knative installation by what a move to the gateway means for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gateway.resolver.catalog import Catalog
from gateway.resolver.driver import resolve
from gateway.resolver.settings import ClusterPolicy, Settings
from gateway.resolver.status import Status
from gateway.resolver.target_endpoints import is_a_target
from gateway.resolver.unsupported import UNSUPPORTED_KIND
from gateway.resources.kinds.event_policy import EventPolicy
from gateway.resources.kinds.unsupported import UnsupportedObject, handles_events
from gateway.resources.model import Object, ObjectKey, ServedObject

# An export lacks the Services and other sinks that the cluster has, and a Trigger only repeats its Broker.
_NOT_JUDGED_FOR_A_CLUSTER = ("SinkNotFound", "ParentNotReady")


class MigrationReport(NamedTuple):
    runs_here: list[ObjectKey]
    stays: dict[ObjectKey, str]
    """The objects that the original has to go on running, each with the reason."""
    needs_a_change: dict[ObjectKey, str]


def migration_report(catalog: Catalog, settings: Settings, statuses: Sequence[Status]) -> MigrationReport:
    """Put each object that handles events in one of three groups. `statuses` are the catalog's, as files."""
    report = MigrationReport([], {}, {})
    ours = {
        each.key: each for each in statuses if not any(p.reason == UNSUPPORTED_KIND for p in each.problems)
    }
    only_in_a_cluster = _problems_in_a_cluster(catalog, settings)
    for key, found in catalog.objects.items():
        if status := ours.get(key):
            if status.problems:
                report.needs_a_change[key] = status.problems[0].message
            elif key in only_in_a_cluster:
                report.needs_a_change[key] = (
                    f"It runs from files, but not in a cluster. {only_in_a_cluster[key]}"
                )
            else:
                report.runs_here.append(key)
        elif handles_events(key.group, key.kind):
            if change := _change_to_foreign(found, [each for each in ours if is_a_target(each)]):
                report.needs_a_change[key] = change
            else:
                report.stays[key] = _why_it_stays(found)
    return report


def _problems_in_a_cluster(catalog: Catalog, settings: Settings) -> dict[ObjectKey, str]:
    """Find what the rules that keep teams apart would refuse, among the objects that come from a cluster."""
    exported = {
        key
        for key, found in catalog.objects.items()
        if isinstance(found, ServedObject) and found.metadata.uid
    }
    if not exported:
        return {}
    statuses = resolve(catalog, replace(settings, cluster=ClusterPolicy(standalone=True))).statuses
    return {
        status.key: problem.message
        for status in statuses
        for problem in reversed(status.problems)
        if status.key in exported and problem.reason not in _NOT_JUDGED_FOR_A_CLUSTER
    }


def _change_to_foreign(found: Object, our_targets: Sequence[ObjectKey]) -> str | None:
    """Say why an object that the gateway does not run cannot simply stay as it is, if that is so."""
    if isinstance(found, EventPolicy):
        return "The gateway cannot enforce it. Remove it, or leave the brokers that it covers with Knative."
    named = (
        set(_references_in(found.spec, found.metadata.namespace))
        if isinstance(found, UnsupportedObject)
        else ()
    )
    for target in our_targets:
        if (target.kind, target.namespace, target.name) in named:
            return f"It sends to {target}, which has no address here. Put a broker and a trigger in between."
    return None


def _references_in(value: object, namespace: str) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, namespace and name in each mapping of a spec that looks like a ref."""
    if isinstance(value, dict):
        yield str(value.get("kind")), str(value.get("namespace") or namespace), str(value.get("name"))
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _references_in(inner, namespace)


def _why_it_stays(found: Object) -> str:
    if isinstance(found, UnsupportedObject):
        return "The gateway does not run this kind."
    if isinstance(found, ServedObject):
        lacking = "its Secrets" if is_a_target(found.key) else "a trigger or a subscription for it"
        return f"The files have its address, but not {lacking}."
    return "The files have only its address."
