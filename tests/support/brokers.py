import json
import secrets

import pytest

from tests.rigs import manifests
from tests.support.wire import ATTRIBUTES, BATCH, BINARY

# A trigger with this subscriber is paused, and keeps its events.
NO_ADDRESS = {"ref": {"apiVersion": "a.test/v1", "kind": "Absent", "name": "x"}}
RETRY_FOR_EVER = {"retry": 100_000, "backoffPolicy": "constant", "backoffDelay": "PT0.2S"}
RETRY_IN_AN_HOUR = {"retry": 1, "backoffDelay": "PT1H"}
# The work of a killed process is taken over soon. Stores other than Redis ignore this.
QUICK_TAKEOVER = {"redis.processing-timeout": "1s"}


class Kit:
    """Manifests for a broker on one kind of store. Names are new each time, for a real Kafka."""

    def __init__(self, request, store, config=None):
        self.store, self._suffix = store, secrets.token_hex(3)
        self.name = f"b{self._suffix}"
        self.path = f"/default/{self.name}"
        self.config = config or {}
        if store == "Redis" and not config:
            self.config = {"redis.address": f"127.0.0.1:{request.getfixturevalue('redis_port')}"}
        if store == "Kafka" and not config:
            self.config = {
                "bootstrap.servers": request.getfixturevalue("kafka_servers"),
                "default.topic.partitions": "4",
            }

    def broker(self, config=None, **spec):
        return manifests.broker(self.name, self.store, self.config | (config or {}), **spec)

    def trigger(self, name, subscriber, annotations=None, **spec):
        trigger = manifests.trigger(f"{name}-{self._suffix}", self.name, subscriber, **spec)
        if annotations:
            trigger["metadata"].setdefault("annotations", {}).update(annotations)
        return trigger

    def label(self, trigger):
        return f"default/{trigger}-{self._suffix}"

    @property
    def topic(self):
        return f"knative-broker-default-{self.name}"

    def group(self, trigger):
        return f"knative-trigger-default-{trigger}-{self._suffix}"

    def post(self, gateway, event_id, body=b"", **attributes):
        headers = BINARY | {f"ce-{name}": value for name, value in {"id": event_id, **attributes}.items()}
        return gateway.post_inside(self.path, headers, body).status

    def post_batch(self, gateway, ids, **attributes):
        events = [ATTRIBUTES | attributes | {"id": str(each)} for each in ids]
        return gateway.post_inside(self.path, BATCH, json.dumps(events).encode()).status

    def held(self, gateway, trigger):
        """The trigger's backlog and its number of parked events, by the gauges."""
        samples = [each for each in gateway.samples() if each.labels.get("trigger") == self.label(trigger)]
        return tuple(
            sum(each.value for each in samples if each.name == f"gateway_trigger_{gauge}_events")
            for gauge in ("backlog", "parked")
        )


def on_stores(*stores):
    """Run a test of the contract suite on these stores only."""
    return pytest.mark.parametrize("kit", stores, indirect=True)


def of_type(name):
    return {"filter": {"attributes": {"type": name}}}


def finished(gateway, **labels):
    return gateway.metric("gateway_trigger_events_total", **labels)


def failed_attempts(gateway, **labels):
    return gateway.metric("gateway_trigger_attempts_total", result="failure", **labels)


def id_of(received):
    """The event's id, in binary or in structured mode."""
    return received.id or json.loads(received.body)["id"]


def ids_at(sink, target):
    return [each.id for each in sink.at(target)]


def reply(event_id, event_type, status=200):
    return status, BINARY | {"ce-id": event_id, "ce-type": event_type}, b"reply"
