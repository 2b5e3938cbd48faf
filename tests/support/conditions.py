"""Waits for one condition of a resource in a cluster."""

from tests.rigs.cluster import path_of
from tests.support.waiting import eventually


def condition_of(status, name):
    return next((each for each in status.get("conditions", ()) if each["type"] == name), {})


def deployed(cluster, namespace, manifest):
    """The status of a broker or channel, once it could run. To be Ready, it also needs a broker pod."""

    def current():
        status = cluster.call("GET", path_of(namespace, manifest)).get("status", {})
        return condition_of(status, "Deployed").get("status") == "True" and status

    return eventually(current)
