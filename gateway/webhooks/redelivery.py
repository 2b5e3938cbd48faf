"""Decides what makes two webhooks the same delivery, for a source with deduplication."""

import hashlib
from collections.abc import Mapping

import msgspec

from gateway.webhooks.secret_names import OWN_PARAMETER, is_secret
from gateway.webhooks.webhook import Webhook

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def duplicate_key(webhook: Webhook, attributes: Mapping[str, str], id_is_enough: bool) -> bytes:
    """Return a digest that is equal for each attempt at one delivery, and differs between deliveries.

    If `attributes` has an id, they must leave out the extensions from headers, which a retry can change.
    """
    if id_is_enough and "id" in attributes:
        return _digest(attributes["id"], b"")
    if webhook.signed:
        # Only what is signed counts, or a change to the rest would let a captured request in again.
        return _digest(ascii(webhook.signed.id), webhook.body)
    if "id" in attributes:
        return _digest(attributes, webhook.body)
    request = (webhook.method, webhook.path, ascii(_query_of(webhook)))
    return _digest((request, attributes), webhook.body)


def may_show_key(webhook: Webhook) -> bool:
    """Whether the key can serve as the event's id. If a password is in it, a sink could test guesses."""
    return webhook.signed is not None or not any(is_secret(name) for name, _ in _query_of(webhook))


def _query_of(webhook: Webhook) -> list[tuple[str, str]]:
    return [(name, value) for name, value in webhook.query if name != OWN_PARAMETER]


def _digest(description: object, body: bytes) -> bytes:
    digest = hashlib.sha256(_encode(description))
    digest.update(body)
    return digest.digest()[:16]
