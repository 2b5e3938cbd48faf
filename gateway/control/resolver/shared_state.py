"""Checks that several edge pods have a shared Redis, which quotas and deduplication need."""

from gateway.control.resolver.settings import Settings
from gateway.control.resolver.status import DEPLOYED, Problem


def lacks_shared_state(what: str, settings: Settings) -> Problem | None:
    """Return a problem if each of several edge pods would count `what` alone."""
    policy = settings.cluster
    if policy is None or policy.edge_replicas == 1 or policy.edge_shares_state:
        return None
    message = (
        f"Each of {policy.edge_replicas} edge pods would keep {what} alone. "
        "Set the chart's edge.sharedStateSecret to a Redis, or edge.replicas to 1 with no autoscaling."
    )
    return Problem(DEPLOYED, "NeedsSharedState", message)
