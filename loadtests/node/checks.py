"""What only a running pod can show, apart from whether events get through."""

import json
from functools import partial
from pathlib import Path

from loadtests.node.cluster import Cluster, Failure, wait_until
from loadtests.node.release import GATEWAY_PODS, Release
from loadtests.node.traffic import USER, Traffic
from tests.rigs.runaways import RUNAWAYS

BROKERS = "brokers.eventing.knative.dev"
BROKEN_STORES = f"--filename={Path(__file__).with_name('broken-stores.yaml')}"


def no_error_is_logged(cluster: Cluster) -> None:
    lines = cluster.kubectl("logs", GATEWAY_PODS, "--tail=-1").splitlines()
    errors = [
        line
        for line in lines
        if not line.startswith("{") or json.loads(line)["level"] in ("error", "critical")
    ]
    if errors or not lines:
        raise Failure("\n".join(["a first install should log something, and no error:", *errors[:10]]))
    print("  ok: no error is logged on a first install")


def no_pod_is_in_roots_group(cluster: Cluster) -> None:
    if cluster.kubectl("api-resources", "--api-group=security.openshift.io", "--output=name"):
        print("  skipped: the pods' group, which OpenShift assigns")
        return
    for component in ("edge", "controller", "broker"):
        if "0" in cluster.kubectl("exec", f"deployment/gateway-{component}", "--", "id", "-G").split():
            raise Failure(f"the {component} pod is in root's group")
    print("  ok: no pod is in root's group")


def only_the_edge_can_name_a_producer(cluster: Cluster, traffic: Traffic) -> None:
    address = cluster.get(f"{BROKERS}/default")["status"]["address"]["url"]
    real, forged = traffic.ask_source("/brokered"), traffic.ask(address, {"ce-authid": "admin"})
    identities = traffic.ledger.identities
    wait_until("both events are delivered", lambda: identities.keys() >= {real, forged})
    if (identities[real], identities[forged]) != (USER, None):
        raise Failure(f"ce-authid was {identities[real]} from the edge, and {identities[forged]} when forged")
    print("  ok: a forged ce-authid is removed at the broker's address, and the edge's arrives")


def broken_stores_show(cluster: Cluster, traffic: Traffic) -> None:
    def shows(broker: str, word: str) -> bool:
        return word in cluster.kubectl("get", f"{BROKERS}/{broker}").split()

    def answer(source: str) -> str:
        return traffic.ledger.answers[traffic.ask_source(f"/{source}")]

    def chmod(mode: str) -> None:
        folder = f"/data/gateway/broker/{cluster.namespace}"
        cluster.kubectl("exec", "deployment/gateway-broker", "--", "chmod", mode, folder)

    # A new Broker cannot make its folder here, while the first one goes on in its own.
    chmod("a-w")
    cluster.kubectl("create", BROKEN_STORES)
    for name, cause in (("unwritable", "Permission denied"), ("down", "Redis")):
        wait_until(f"`kubectl get` shows that {name} fails", partial(shows, name, "StoreUnavailable"))
        if cause not in cluster.kubectl("describe", f"{BROKERS}/{name}").partition("\nStatus:")[2]:
            raise Failure(f"`kubectl describe` does not give the cause for {name}")
        if (status := answer(name)) != "503":
            raise Failure(f"a producer got {status} from {name}, and not 503")
    chmod("u+w")
    wait_until("the repaired Broker is Ready", partial(shows, "unwritable", "True"))
    wait_until("the repaired Broker accepts events", lambda: answer("unwritable") == "202")
    cluster.kubectl("delete", BROKEN_STORES)
    print("  ok: an unwritable volume and a Redis that is down show in `kubectl get`, and give 503")


def two_replicas_stop_only_the_embedded_broker(release: Release, traffic: Traffic) -> None:
    def readiness(resource: str) -> str:
        path = '{.status.conditions[?(@.type=="Ready")].status}'
        return release.cluster.kubectl("get", resource, f"--output=jsonpath={path}")

    broker = f"{BROKERS}/default"
    with traffic.step("two broker pods", ["direct"]):
        release.upgrade("--set=broker.replicas=2")
        wait_until("the embedded Broker is not Ready", lambda: readiness(broker) == "False")
        if readiness("cloudeventssources/direct") != "True":
            raise Failure("a source that does not use the embedded Broker is not Ready")
    with traffic.step("one broker pod again", ["direct"]):
        release.upgrade("--set=broker.replicas=1")
        wait_until("the embedded Broker is Ready", lambda: readiness(broker) == "True")
    print("  ok: with two broker pods, only the embedded Broker is not Ready")


def runaways_are_refused(traffic: Traffic) -> None:
    for name, (_, data, _) in RUNAWAYS.items():
        if (answer := traffic.ledger.answers[traffic.ask_source(f"/{name}", data.decode())]) != "422":
            raise Failure(f"a producer got {answer} from the transformation {name}, and not 422")
    print("  ok: each transformation that runs away gives 422")
