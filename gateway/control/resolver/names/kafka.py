"""Chooses the Kafka topic or consumer group of a resource, as Knative does.

Knative derives a name from the resource's own, records it in the status, and from then on goes by the record.
So a recorded name wins here too.

In a cluster, a status proves nothing: Knative's roles let every team write its own. There a recorded name is
used only if it follows from the resource's identity, if the operator's patterns give it to the resource, or
if the team brings its own credentials and the name cannot be one that the gateway gives to another team.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from gateway.control.resolver.kafka_patterns import NamePattern
from gateway.control.resolver.kinds.kind import ExclusiveName
from gateway.control.resolver.settings import ClusterPolicy
from gateway.control.resolver.status import Unresolved
from gateway.control.resources.model import Rejected, ServedObject
from gateway.errors import quoted
from gateway.stores.kafka.names import PARKED_SUFFIX, VALID_NAME, topic_claims
from gateway.stores.kafka.store_class import EXTERNAL_TOPIC_ANNOTATION

Resource = ServedObject | Rejected

_BROKER_PREFIX = "knative-broker-"
_CHANNEL_PREFIX = "knative-messaging-kafka."
_TRIGGER_PREFIX = "knative-trigger-"
_SUBSCRIPTION_PREFIX = "kafka."
_UID = NamePattern("{uid}")


class Origin(Enum):
    DERIVED = auto()
    EXTERNAL = auto()
    RECORDED = auto()
    UNVERIFIED = auto()
    """In a cluster, a recorded name that nothing but the status ties to the resource."""


@dataclass(frozen=True)
class _NameKind:
    """What differs between topics and groups."""

    noun: str
    status_key: str
    derived_prefixes: tuple[str, ...]
    reason: str
    operators_setting: str


_TOPIC = _NameKind(
    noun="topic",
    status_key="default.topic",
    derived_prefixes=(_BROKER_PREFIX, _CHANNEL_PREFIX),
    reason="TopicNotAllowed",
    operators_setting="broker.allowKafkaTopics",
)
_GROUP = _NameKind(
    noun="consumer group",
    status_key="group.id",
    derived_prefixes=(_TRIGGER_PREFIX, _SUBSCRIPTION_PREFIX),
    reason="GroupNotAllowed",
    operators_setting="broker.allowKafkaGroups",
)


class NameNotAllowed(Unresolved):
    """The resource asks for a topic or group that may be another team's."""

    def __init__(self, reason: str, message: str, name: str) -> None:
        super().__init__(reason, message)
        self._name = name

    def concerns(self, claim: str) -> bool:
        """Whether this claim, such as "the topic orders at kafka:9092", is on the refused topic."""
        return claim.partition(" at ")[0] in topic_claims(self._name)


@dataclass(frozen=True)
class KafkaName:
    """The topic or group that a resource uses, and where that name comes from."""

    kind: _NameKind
    text: str
    derived: str
    origin: Origin = Origin.DERIVED

    def claims(self) -> list[ExclusiveName]:
        """Return what to reserve for the resource's namespace."""
        if self.origin is Origin.EXTERNAL:
            return []
        texts = topic_claims(self.text) if self.kind is _TOPIC else [group_claim(self.text)]
        if self.origin is Origin.DERIVED:
            return [ExclusiveName(text, is_reserved=True) for text in texts]
        if self.origin is Origin.UNVERIFIED:
            # The suffix makes this a separate reservation, so a forged status cannot reserve the real name.
            texts = [f"{text} in a status" for text in texts]
        fix = f"Correct {self.kind.status_key} in this one's status.annotations, or remove it."
        return [ExclusiveName(text, is_reserved=True, fix=fix) for text in texts]

    def notes(self) -> tuple[str, ...]:
        """Say so if the status leads away from the derived name, under which events may be waiting."""
        if self.origin in (Origin.DERIVED, Origin.EXTERNAL):
            return ()
        return (
            f"It uses the {self.kind.noun} {self.text}, which its status names. If events still wait under "
            f"{self.derived}, remove {self.kind.status_key} from status.annotations "
            "until they are delivered.",
        )


def group_claim(group: str) -> str:
    return f"the consumer group {group}"


def broker_topic(broker: Resource, has_own_config: bool, policy: ClusterPolicy | None) -> KafkaName:
    """Choose a Broker's topic. Raises Unresolved."""
    metadata = broker.metadata
    derived = _derived(_TOPIC, f"{_BROKER_PREFIX}{metadata.namespace}-{metadata.name}")
    external = metadata.annotation(EXTERNAL_TOPIC_ANNOTATION)
    if not external:
        return _recorded_or(derived, broker, has_own_config, policy)
    _check_spelling(_TOPIC, external, EXTERNAL_TOPIC_ANNOTATION)
    # With the shared credentials, a team could name any team's topic.
    if policy and (
        not has_own_config or _may_be_anothers(_TOPIC, external, metadata.namespace, policy.kafka_topics)
    ):
        raise NameNotAllowed(
            _TOPIC.reason,
            "An external topic needs a ConfigMap in this namespace, with credentials of its own. Its name "
            f"must not start with {_BROKER_PREFIX} or {_CHANNEL_PREFIX}, or fit {_TOPIC.operators_setting}.",
            external,
        )
    return replace(derived, text=external, origin=Origin.EXTERNAL)


def trigger_group(trigger: Resource, has_own_config: bool, policy: ClusterPolicy | None) -> KafkaName:
    """Choose a Trigger's group. `has_own_config` is about its Broker. Raises Unresolved."""
    metadata = trigger.metadata
    derived = _derived(_GROUP, f"{_TRIGGER_PREFIX}{metadata.namespace}-{metadata.name}")
    return _recorded_or(derived, trigger, has_own_config, policy)


def channel_topic(channel: Resource, policy: ClusterPolicy | None) -> KafkaName:
    """Choose a KafkaChannel's topic. Raises Unresolved."""
    metadata = channel.metadata
    derived = _derived(_TOPIC, f"{_CHANNEL_PREFIX}{metadata.namespace}.{metadata.name}")
    return _recorded_or(derived, channel, has_own_config=False, policy=policy)


def subscription_group(subscription: Resource, channel: str) -> KafkaName:
    """Name a Subscription's group, which Knative does not record. Without a UID, its name stands in."""
    metadata = subscription.metadata
    text = f"{_SUBSCRIPTION_PREFIX}{metadata.namespace}.{channel}.{metadata.uid or metadata.name}"
    return _derived(_GROUP, text)


def _derived(kind: _NameKind, text: str) -> KafkaName:
    return KafkaName(kind, text, derived=text)


def _recorded_or(
    derived: KafkaName, resource: Resource, has_own_config: bool, policy: ClusterPolicy | None
) -> KafkaName:
    """Return the name in the resource's status, or else the derived one. Raises Unresolved."""
    kind = derived.kind
    namespace = resource.metadata.namespace
    written = resource.status_annotations.get(kind.status_key)
    if written in (None, "", derived.text):
        return derived
    text = str(written)
    _check_spelling(kind, text, f"{kind.status_key} in status.annotations")
    recorded = replace(derived, text=text, origin=Origin.RECORDED)
    if policy is None:
        return recorded
    # Knative's older groups are named by the Trigger's UID, which no team can choose.
    patterns = policy.kafka_topics if kind is _TOPIC else (_UID, *policy.kafka_groups)
    if any(pattern.gives(text, resource.metadata) for pattern in patterns):
        return recorded
    if has_own_config and not _may_be_anothers(kind, text, namespace, patterns):
        return replace(recorded, origin=Origin.UNVERIFIED)
    raise NameNotAllowed(
        kind.reason,
        f"The status names the {kind.noun} {text}, which could be another team's. If it is yours, ask the "
        f"operator to add {namespace}/{text} to the chart's {kind.operators_setting}. "
        f"If not, remove {kind.status_key} from status.annotations.",
        text,
    )


def _may_be_anothers(kind: _NameKind, name: str, namespace: str, patterns: Sequence[NamePattern]) -> bool:
    """Whether the gateway could give this name, or its topic of parked events, to another namespace."""
    related = [name, name + PARKED_SUFFIX, name.removesuffix(PARKED_SUFFIX)] if kind is _TOPIC else [name]
    return name.startswith(kind.derived_prefixes) or any(
        pattern.may_give_elsewhere(each, namespace) for pattern in patterns for each in related
    )


def _check_spelling(kind: _NameKind, name: str, where: str) -> None:
    if not VALID_NAME.fullmatch(name):
        raise Unresolved(
            "InvalidConfig",
            f"{where} is {quoted(name)}, but a {kind.noun} needs a name of at most 242 letters, digits, "
            "'.', '_' and '-'. Correct it.",
        )
