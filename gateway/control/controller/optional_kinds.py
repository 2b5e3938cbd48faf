"""The kinds that an operator turns on or off by name, because another controller may be running them."""

from typing import Any

from gateway.control.kube.api import Api, ApiError
from gateway.control.resolver.kinds.kind import Kind
from gateway.control.resolver.kinds.table import KINDS
from gateway.control.resources.kinds.source import CloudEventsSource
from gateway.control.resources.model import ServedObject, group_of

# Knative's kinds follow the broker's settings instead. Any other new row of the table is off until asked for.
OPTIONAL_KINDS: dict[Kind[Any], str] = {
    kind: kind.switch or kind.model.KIND
    for kind in KINDS
    if not group_of(kind.model.API_VERSION).endswith(".knative.dev")
}
"""Each such kind, with its name in the chart's `kinds` and in --serve-kind."""
SWITCHES = list(dict.fromkeys(OPTIONAL_KINDS.values()))
DEFAULT_KINDS = frozenset({CloudEventsSource.KIND})

# The chart's CRDs have this category. Discovery shows it to anyone, while reading a CRD needs a ClusterRole.
OWN_CATEGORY = "cloudevents-gateway"


class ForeignDefinition(ApiError):
    """The cluster's CRD for a kind is not the chart's."""


def needs_own_definition(kind: Kind[Any]) -> bool:
    """Whether the kind is served only under the chart's CRD. A default kind is served under any."""
    is_asked_for = kind in OPTIONAL_KINDS and OPTIONAL_KINDS[kind] not in DEFAULT_KINDS
    return is_asked_for and not kind.runs_under_original_crd


async def require_own_definition(api: Api, model: type[ServedObject]) -> None:
    """Raise ForeignDefinition if the kind's CRD is someone else's, or ApiError if that is not known yet.

    Such a CRD drops the keys that it does not know. A source that lost `credentials` would be open.
    """
    resources = (await api.get(f"/apis/{model.API_VERSION}"))["resources"]
    found = next((each for each in resources if each["name"] == model.PLURAL), None)
    if found is None:
        raise ApiError(404, f"The API server does not list {model.KIND} among its kinds.")
    if OWN_CATEGORY not in found.get("categories", ()):
        raise ForeignDefinition(
            412,
            f"The CRD for {model.KIND} is not the gateway's, so it may drop keys such as credentials. "
            f"Take it over as docs/triggermesh.md describes, or set the chart's kinds.{model.KIND} to false.",
        )
