"""A source's `refusedSink` is resolved as its `sink` is, and a problem with it stops nothing else."""

import pytest

from gateway.control.resolver.settings import ClusterPolicy
from tests.rigs.manifests import source, write
from tests.support.brokers import NO_ADDRESS
from tests.support.plans import resolved
from tests.support.process import run

SINK = "http://sink.test"
USERS = {"shop": "p"}


@pytest.mark.parametrize(
    ("refused_sink", "users", "reason", "keeps"),
    [
        (NO_ADDRESS, USERS, "SinkNotFound", True),
        ({"ref": NO_ADDRESS["ref"] | {"namespace": "other"}}, USERS, "SinkInOtherNamespace", True),
        ({"uri": "http://web.other.svc"}, USERS, "SinkInOtherNamespace", True),
        ({"uri": "http://refused.test"}, None, "InvalidSink", False),
    ],
)
def test_a_problem_has_its_own_condition_and_leaves_the_source_serving(refused_sink, users, reason, keeps):
    resolution = resolved(source("s", SINK, users, refusedSink=refused_sink), cluster=ClusterPolicy())
    (problem,), (plan,) = resolution.statuses[0].problems, resolution.plan.sources
    assert (problem.condition, problem.reason) == ("RefusedSinkResolved", reason)
    assert "refusedSink" in problem.message
    assert (plan.can_serve, plan.refused_sink, plan.keeps_refused) == (True, None, keeps)


def test_check_shows_it_without_its_password_and_warns_if_it_is_the_sink(tmp_path):
    url = "http://me:hidden@refused.test/"
    result = run("check", "-f", write(tmp_path / "m.yaml", source("s", url, USERS, refusedSink={"uri": url})))
    assert result.returncode == 0
    assert "  refused  http://" in result.stdout
    assert "also the sink" in result.stdout
    assert "hidden" not in result.stdout
