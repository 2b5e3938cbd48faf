"""Knative's and TriggerMesh's kinds that produce, route or guard events, and that we do not run."""

from typing import Any

from gateway.control.resources.model import ObjectWithStatus

_KNATIVE_GROUPS = ("eventing", "flows", "messaging", "sinks", "sources", "sources.eventing")


class UnsupportedObject(ObjectWithStatus):
    """An object of such a kind. Its spec is not validated, and only the report of `check` looks at it."""

    spec: Any = None


def handles_events(group: str, kind: str) -> bool:
    """Whether a kind is Knative's or TriggerMesh's, and takes part in the flow of events."""
    if group in (f"{name}.knative.dev" for name in _KNATIVE_GROUPS):
        # An EventType only describes events.
        return kind != "EventType"
    return group.endswith(".triggermesh.io")
