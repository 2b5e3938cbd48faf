"""Several edge pods may keep a quota or deduplicate only with shared state."""

import pytest

from gateway.control.resolver.settings import ClusterPolicy
from tests.support.plans import resolved
from tests.support.producers import guarded, user

TWO_ALONE = ClusterPolicy(edge_replicas=2)
WITH_QUOTA = guarded("http://10.0.0.1", {"basicAuths": [user("counted", quota="9/day"), user("free")]})
DEDUPLICATING = guarded("http://10.0.0.1", {"basicAuths": [user("u")]}, deduplication={})


def test_only_the_producer_with_the_quota_is_stopped():
    (source,) = resolved(WITH_QUOTA, cluster=TWO_ALONE).plan.sources
    assert source.can_serve
    assert [name for name, producer in source.access.producers.items() if producer.problem] == ["counted"]


def test_a_source_that_deduplicates_is_stopped():
    assert not resolved(DEDUPLICATING, cluster=TWO_ALONE).plan.can_serve


@pytest.mark.parametrize("manifests", [WITH_QUOTA, DEDUPLICATING])
def test_the_status_gives_the_value_to_set(manifests):
    (problem,) = resolved(manifests, cluster=TWO_ALONE).statuses[0].problems
    assert (problem.reason, "edge.sharedStateSecret" in problem.message) == ("NeedsSharedState", True)


@pytest.mark.parametrize("manifests", [WITH_QUOTA, DEDUPLICATING])
@pytest.mark.parametrize(
    "cluster", [None, ClusterPolicy(), ClusterPolicy(edge_replicas=2, edge_shares_state=True)]
)
def test_one_pod_or_shared_state_is_enough(manifests, cluster):
    assert resolved(manifests, cluster=cluster).statuses[0].ready
