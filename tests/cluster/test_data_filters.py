"""What an API server makes of a data filter, under the CRDs of Knative and TriggerMesh."""

import pytest
import yaml

from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from tests.rigs.cluster import path_of
from tests.rigs.manifests import trigger
from tests.support import needs
from tests.support.triggermesh import core_broker, core_crd, core_trigger

SINK = "http://a.test"
ON_DATA = {"data": {"path": "/a", "in": [9007199254740991, 0.1, 1e-7, "1", True, None], "exists": True}}


def knatives(filters):
    return trigger("t", "b", SINK, filters=filters)


def triggermeshs(filters):
    return core_trigger("t", core_broker("MemoryBroker", "b"), SINK, filters=filters)


def filters_in(manifest):
    return [each.plain() for each in parse(manifest).spec.filters]


def stored(cluster, manifest):
    """As a client that does not ask for strict validation would create it."""
    collection = path_of("default", manifest).rpartition("/")[0]
    return cluster.call("POST", f"{collection}?dryRun=All", manifest)


def test_other_projects_crds_prune_it_to_an_invalid_filter_or_keep_it_whole(cluster):
    knative = yaml.safe_load(needs.shared("data/knative-crds/trigger.yaml").read_text())
    cluster.install_crds(knative, core_crd("Trigger"))
    for with_filters in (knatives, triggermeshs):
        with pytest.raises(InvalidManifest, match="if it was data, another project's CRD has removed it"):
            parse(stored(cluster, with_filters([{"exact": {"type": "a"}}, ON_DATA])))
        nested = with_filters([{"all": [ON_DATA]}, {"any": [ON_DATA]}, {"not": ON_DATA}])
        assert filters_in(stored(cluster, nested)) == filters_in(nested)
