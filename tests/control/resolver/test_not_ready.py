"""The list of resources that are not Ready, which travels with the Plan for the status page."""

import gzip
import json
import random
from bisect import bisect_left

from msgspec import structs

from gateway.control.feeds.plan_secret import decode_plan, fitted_to_a_secret
from gateway.control.resolver.kinds.kind import PlanParts
from gateway.control.resolver.settings import ClusterPolicy, PlanSize
from gateway.control.resolver.status import DEPLOYED, Problem, Status
from gateway.control.resolver.steps.not_ready import BYTES_IN_A_CLUSTER, entry_for
from gateway.control.resources.model import ObjectKey
from gateway.plan import codec, partition
from gateway.plan.model import NotReadyList
from tests.rigs.manifests import broker, source, trigger
from tests.support.plans import placed, resolved

URL = "http://a.test"
KEY = ObjectKey("a.test", "Thing", "shop", "t")


def in_cluster(manifests, **policy):
    return resolved(manifests, cluster=ClusterPolicy(standalone=True, **policy)).plan


def orphans(namespace, count):
    return placed([trigger(f"t{number}", "misspelt", URL) for number in range(count)], namespace=namespace)


def stored(plan):
    return json.loads(gzip.decompress(codec.encode(plan)))


def test_both_kinds_of_pod_learn_of_a_resource_that_has_no_part_in_the_plan():
    plan = in_cluster([*source("s", URL), *broker("b"), *orphans("shop", 1)])
    for part in (partition.edge_part(plan), partition.broker_part(plan)):
        (entry,) = decode_plan(codec.encode(part)).not_ready.resources
        assert (entry.kind, entry.name) == ("Trigger", "shop/t0")
        assert "misspelt" in entry.faults[0].message


def test_the_list_is_stored_beside_the_plan_where_an_earlier_release_skips_it():
    healthy, faulty = (stored(in_cluster(source("s", URL) + orphans("shop", count))) for count in (0, 1))
    assert faulty.pop("not_ready")
    assert faulty == healthy


def test_a_list_in_an_unknown_form_does_not_keep_the_plan_from_running():
    plan = in_cluster(source("s", URL))
    later = stored(plan) | {"not_ready": {"resources": "in a later form"}}
    assert decode_plan(gzip.compress(json.dumps(later).encode())) == plan


def test_one_namespace_cannot_push_another_out_of_the_list():
    listed = in_cluster(orphans("aaa", 400) + orphans("mmm", 2) + orphans("zzz", 400)).not_ready
    assert {"mmm/t0", "mmm/t1"} <= {each.name for each in listed.resources}
    assert 0 < listed.left_out == 802 - len(listed.resources)
    assert sum(map(codec.size_of, listed.resources)) <= BYTES_IN_A_CLUSTER


def test_the_list_takes_nothing_from_a_namespaces_share():
    manifests = [*placed(source("s", URL), namespace="shop"), *orphans("shop", 50)]
    plan = in_cluster(manifests, plan_size=PlanSize(total=1000))
    assert (plan.sources[0].can_serve, len(plan.not_ready.resources)) == (True, 50)


def test_the_list_gives_way_in_a_secret_that_is_nearly_full():
    plan = in_cluster(orphans("shop", 100))

    def padded(size):
        return structs.replace(plan, password_key=random.Random(0).randbytes(size))

    def is_too_large(size):
        return len(codec.encode(padded(size))) > 2**20

    # The search ends between two sizes, one byte apart, of which only the smaller fits.
    first_too_large = bisect_left(range(2**20), True, lo=1_000_000, key=is_too_large)
    assert fitted_to_a_secret(padded(first_too_large - 1)) == padded(first_too_large - 1)
    fitted = fitted_to_a_secret(padded(first_too_large))
    assert fitted.not_ready == NotReadyList(left_out=100)
    assert len(codec.encode(fitted)) <= 2**20


def test_a_provisional_problem_is_not_listed():
    status = Status(KEY, problems=(Problem(DEPLOYED, "Waiting", "Soon.", is_provisional=True),))
    assert entry_for(status, PlanParts()) is None


def test_a_long_message_keeps_its_cause_and_its_fix():
    status = Status(KEY, problems=(Problem(DEPLOYED, "Bad", f"The cause. {'x' * 5000} The fix."),))
    message = entry_for(status, PlanParts()).faults[0].message
    assert (message[:10], message[-8:], len(message) < 700) == ("The cause.", "The fix.", True)
