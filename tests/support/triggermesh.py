"""What a cluster that runs TriggerMesh holds, and the guide for moving from it."""

import re

import yaml

from tests.rigs.cluster import CRDS, path_of
from tests.support import needs
from tests.support.webhooks import webhook_source

WEBHOOK_CRD = f"{CRDS}/webhooksources.sources.triggermesh.io"


def commands_under(heading):
    """The guide's commands that take a kind over, and those that give it back."""
    section = (needs.ROOT / "docs" / "triggermesh.md").read_text().partition(f"### {heading}")[2]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]


def add_their_webhook_source(cluster, namespace, sink_url, address):
    """Install TriggerMesh's CRD, and return a source under it with a status like TriggerMesh's."""
    crd = yaml.safe_load(needs.shared("data/triggermesh-crd/webhooksource.yaml").read_text())
    cluster.call("POST", CRDS, crd)
    cluster.wait_for_crds()
    login = {"basicAuthUsername": "u", "basicAuthPassword": {"value": "p"}}
    manifest = webhook_source("theirs", sink_url, path=None, eventType="test.hook", **login)
    cluster.apply(namespace, manifest)
    status = {"conditions": [{"type": "Ready", "status": "True"}], "address": {"url": address}}
    cluster.set_status(namespace, manifest, status)
    return manifest


def crd_and_source(cluster, namespace, manifest):
    """Both as stored, so that any write to either shows."""
    return cluster.call("GET", WEBHOOK_CRD), cluster.call("GET", path_of(namespace, manifest))
