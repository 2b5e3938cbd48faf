"""Makes what `gateway send` posts, from its flags: a CloudEvent, or a vendor's sample webhook."""

import json
import os
import re
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import click
from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.exceptions import CloudEventValidationError
from cloudevents.core.v1.event import CloudEvent

from gateway.errors import ConfigError
from gateway.webhooks.providers.table import PROVIDERS
from gateway.webhooks.signing import SignedFields

DEFAULT_TYPE = "dev.knative.cli.plugin.event.generic"


class Outgoing(NamedTuple):
    headers: dict[str, str]
    body: bytes
    as_json: bytes
    """What --output prints: the event's envelope, or a sample delivery's body."""


def cloud_event(flags: dict[str, Any]) -> Outgoing:
    attributes = {name: flags[name] for name in ("id", "source")}
    event_type = DEFAULT_TYPE if flags["type"] is None else flags["type"]
    attributes |= {"type": event_type, "datacontenttype": "application/json"}
    try:
        event = CloudEvent(attributes, data_from(flags["field"], flags["raw_field"]))
    except CloudEventValidationError as error:
        raise ConfigError(str(error)) from None
    binary = to_binary_event(event)
    return Outgoing(binary.headers, binary.body, to_structured_event(event).body)


def sample_webhook(flags: dict[str, Any]) -> Outgoing:
    """Make up a delivery, and sign it as the vendor would. Raises ConfigError.

    The type is the vendor's name for the event, or the type that the gateway makes of that.
    """
    provider = PROVIDERS[flags["provider"]]
    secret = flags["secret"] or click.prompt("Secret", hide_input=True, err=True)
    sample = provider.sample(flags["id"], flags["type"] and flags["type"].removeprefix(provider.type_prefix))
    body = json.dumps(_merged(sample.body, data_from(flags["field"], flags["raw_field"]))).encode()
    headers = {"content-type": "application/json", **sample.headers}
    if provider.token_header and not secret.startswith(provider.signing_secret_prefix):
        headers[provider.token_header] = secret.strip()
    else:
        scheme = provider.schemes[0]
        try:
            key = scheme.key_from(os.fsencode(secret))
        except ValueError as error:
            raise ConfigError(f"--secret {error}.") from None
        headers |= scheme.sign(key, SignedFields(flags["id"], str(int(time.time()))), body)
    return Outgoing(headers, body, as_json=body)


def _merged(sample: Any, changes: Any) -> Any:
    if isinstance(sample, dict) and isinstance(changes, dict):
        return sample | {name: _merged(sample.get(name), value) for name, value in changes.items()}
    return changes


def data_from(fields: Iterable[str], raw_fields: Iterable[str]) -> dict[str, Any]:
    """Build a JSON object from `--field a.b=value` flags, with the types that `kn event send` gives."""
    data: dict[str, Any] = {}
    for field, typed in [*((field, True) for field in fields), *((field, False) for field in raw_fields)]:
        path, equals, text = field.partition("=")
        *parents, key = path.split(".")
        if not (equals and key and all(parents)):
            raise click.UsageError(f"The field {field!r} is not NAME=VALUE.")
        holder = data
        for parent in parents:
            holder = holder.setdefault(parent, {})
            if not isinstance(holder, dict):
                raise click.UsageError(f"The field {path!r} is inside {parent!r}, which already has a value.")
        holder[key] = _typed(text) if typed else text
    return data


def _typed(text: str) -> bool | int | float | str:
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]{6}", text) and f"{float(text):f}" == text:
        return float(text)
    return text
