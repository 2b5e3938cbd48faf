"""Manifests for channels on Kafka."""

from tests.rigs.manifests import reference_to, resource
from tests.support.plans import placed


def channel_config(servers, more=None):
    data = {"bootstrap.servers": servers, **(more or {})}
    return placed(
        [resource("v1", "ConfigMap", "kafka-channel-config", data=data)], namespace="knative-eventing"
    )[0]


def kafka_channel(name, **spec):
    return resource("messaging.knative.dev/v1beta1", "KafkaChannel", name, spec=spec)


def channel_with_kafka_template(name, **spec):
    spec["channelTemplate"] = {"apiVersion": "messaging.knative.dev/v1beta1", "kind": "KafkaChannel"}
    return resource("messaging.knative.dev/v1", "Channel", name, spec=spec)


def subscription(name, channel, subscriber, annotations=None, **spec):
    subscriber = {"uri": subscriber} if isinstance(subscriber, str) else subscriber
    spec |= {"channel": reference_to(channel), "subscriber": subscriber}
    return resource("messaging.knative.dev/v1", "Subscription", name, annotations, spec=spec)


def with_recorded(manifest, annotations):
    return manifest | {"status": {"annotations": annotations}}
