"""Makes the request of `gateway send --provider`: a made-up delivery, signed as the vendor would."""

import json
import os
from typing import Any

from gateway.errors import ConfigError
from gateway.webhooks.provider import Provider
from gateway.webhooks.signing import SignedFields


def sample_delivery(
    provider: Provider, secret: str, signed: SignedFields, event_type: str | None, fields: dict[str, Any]
) -> tuple[dict[str, str], bytes]:
    """Return the headers and the body. `fields` replace members of the body. Raises ConfigError.

    `event_type` is the vendor's name for the event, or the type that the gateway makes of that.
    """
    name = event_type and event_type.removeprefix(provider.type_prefix)
    sample = provider.sample(signed.id, name)
    body = json.dumps(_merged(sample.body, fields)).encode()
    headers = {"content-type": "application/json", **sample.headers}
    if provider.token_header and not secret.startswith(provider.signing_secret_prefix):
        return headers | {provider.token_header: secret.strip()}, body
    scheme = provider.schemes[0]
    try:
        key = scheme.key_from(os.fsencode(secret))
    except ValueError as error:
        raise ConfigError(f"--secret {error}.") from None
    return headers | scheme.sign(key, signed, body), body


def _merged(sample: Any, changes: Any) -> Any:
    if isinstance(sample, dict) and isinstance(changes, dict):
        return sample | {name: _merged(sample.get(name), value) for name, value in changes.items()}
    return changes
