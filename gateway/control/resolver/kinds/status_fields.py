"""The fields that several kinds have under `status` in a cluster, with Knative's names."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gateway.control.resolver.status import ACCOUNT_TAKEN, Status

Schema = dict[str, Any]


class StatusField(NamedTuple):
    """One key under a resource's `status`."""

    name: str
    schema: Schema
    """Its part of the CRD."""
    value_in: Callable[[Status], object]
    """Gets the field's value from a Status. An empty value is left out."""
    keeps_other_keys: bool = False
    """For a mapping, whether the keys that someone else has written stay."""


def text_schema(description: str) -> Schema:
    return {"type": "string", "description": description}


def object_schema(description: str, **properties: Schema) -> Schema:
    return {"type": "object", "description": description, "properties": properties}


def _auth(status: Status) -> dict[str, str] | None:
    identity = status.identity
    if identity and any(problem.reason == ACCOUNT_TAKEN for problem in identity.problems):
        return None
    return {"serviceAccountName": identity.service_account} if identity and identity.service_account else {}


ADDRESS = StatusField(
    "address",
    object_schema("Where events are taken.", url=text_schema("The whole URL.")),
    lambda status: status.url and {"url": status.url},
)
ANNOTATIONS = StatusField(
    "annotations",
    {
        "type": "object",
        "description": "What controllers have recorded, such as the name of a Kafka topic or group.",
        "additionalProperties": {"type": "string"},
    },
    lambda _status: {},
    # They are the only record of the topic or group that Knative used.
    keeps_other_keys=True,
)
SINK_URI = StatusField(
    "sinkUri", text_schema("Where events are sent, without any credentials."), lambda status: status.sink_url
)
SINK_AUDIENCE = StatusField(
    "sinkAudience",
    text_schema("The OIDC audience of the sink."),
    lambda status: status.sink_audience,
)
AUTH = StatusField(
    "auth",
    object_schema(
        "The identity under which events go to a sink that has an audience.",
        serviceAccountName=text_schema("The ServiceAccount that this resource owns."),
    ),
    _auth,
    # The account outlasts a passing problem, and an EventPolicy that names this sender would fail without it.
    keeps_other_keys=True,
)
DEAD_LETTER_URI = StatusField(
    "deadLetterSinkUri",
    text_schema("Where an event goes after its last attempt."),
    lambda status: status.dead_letter_url,
)
