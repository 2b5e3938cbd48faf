"""What a cluster that runs TriggerMesh holds, and the guide for moving from it."""

import json
import re

import yaml

from tests.rigs.cluster import CRDS, path_of
from tests.rigs.manifests import resource
from tests.support import needs
from tests.support.webhooks import webhook_source
from tests.support.wire import ATTRIBUTES

CORE = "eventing.triggermesh.io/v1alpha1"
WEBHOOK_CRD = f"{CRDS}/webhooksources.sources.triggermesh.io"


def commands_under(heading):
    """The guide's commands that take a kind over, and those that give it back."""
    section = (needs.ROOT / "docs" / "triggermesh.md").read_text().partition(f"### {heading}")[2]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]


def add_their_webhook_source(cluster, namespace, sink, address):
    """Install TriggerMesh's CRD, and return a source under it with a status like TriggerMesh's."""
    crd = yaml.safe_load(needs.shared("data/triggermesh-crd/webhooksource.yaml").read_text())
    cluster.call("POST", CRDS, crd)
    cluster.wait_for_crds()
    login = {"basicAuthUsername": "u", "basicAuthPassword": {"value": "p"}}
    manifest = webhook_source("theirs", sink, path=None, eventType="test.hook", **login)
    cluster.apply(namespace, manifest)
    status = {"conditions": [{"type": "Ready", "status": "True"}], "address": {"url": address}}
    cluster.set_status(namespace, manifest, status)
    return manifest


def crd_and_source(cluster, namespace, manifest):
    """Both as stored, so that any write to either shows."""
    return cluster.call("GET", WEBHOOK_CRD), cluster.call("GET", path_of(namespace, manifest))


def core_broker(kind, name, **spec):
    return resource(CORE, kind, name, **({"spec": spec} if spec else {}))


def redis_broker(name, url, **redis):
    """`connection` holds further keys of that mapping."""
    return core_broker(
        "RedisBroker", name, redis=redis | {"connection": {"url": url} | redis.get("connection", {})}
    )


def core_trigger(name, broker, target, **spec):
    """A Trigger in the form of TriggerMesh's manual, which names its broker's group and no version."""
    spec["broker"] = {
        "group": "eventing.triggermesh.io",
        "kind": broker["kind"],
        "name": broker["metadata"]["name"],
    }
    spec["target"] = {"uri": target} if isinstance(target, str) else target
    return resource(CORE, "Trigger", name, spec=spec)


def from_secret(name, key):
    return {"secretKeyRef": {"name": name, "key": key}}


def core_crd(kind):
    return yaml.safe_load(needs.shared(f"data/triggermesh-core-crds/{kind.lower()}.yaml").read_text())


def add_their_entry(client, stream, event_id, entry_id="*"):
    """Append an event as TriggerMesh's broker does."""
    return client.xadd(stream, {"ce": json.dumps(ATTRIBUTES | {"id": event_id})}, entry_id)
