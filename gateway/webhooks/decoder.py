"""Turns a plain webhook into a CloudEvent."""

import hashlib
import re
import uuid
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec

from gateway.events import binary, forced
from gateway.events.attributes import is_timestamp
from gateway.events.event import Event
from gateway.plan.model import WebhookPlan
from gateway.webhooks import forms
from gateway.webhooks.extensions import HEADER_MARK, extensions_from, query_of
from gateway.webhooks.json_pointers import PointerSet
from gateway.webhooks.provider import Provider
from gateway.webhooks.providers.table import provider_of
from gateway.webhooks.templates import LONGEST_VALUE, Template

_CONTENT_TYPE = Template.parse("{content-type}")
# With `headers` among the extensions, TriggerMesh lets the sender choose these two.
_FROM_CE_HEADERS = {"id": ("{ce-id}",), "subject": ("{ce-subject}",)}
# Ten digits cover the years 2001 to 2286. A number of another length is more likely a date.
_UNIX_TIME = re.compile(r"([0-9]{10})(?:[0-9]{3}|\.[0-9]+)?")
_pointer_set = lru_cache(maxsize=1024)(PointerSet)


class Webhook(NamedTuple):
    """A request that has passed its source's credentials."""

    method: str
    target: str
    headers: Mapping[str, str]
    data: bytes
    is_payload_field: bool = False
    """Whether `data` is the JSON out of a form's field `payload`. Otherwise it is the whole body."""


class Handshake(NamedTuple):
    """A request with which a vendor checks the endpoint. It is no event, and `body` is the JSON it wants."""

    body: bytes


class WebhookDecoder:
    """Makes the events of one source.

    No attribute comes from the clock, so a redelivery gives the same event. A value that is missing, or that
    no attribute may hold, gives way to the next template and in the end to a default.
    """

    def __init__(self, plan: WebhookPlan, secret_headers: Collection[str], deduplicates: bool) -> None:
        """`secret_headers` are those from which the source reads credentials."""
        self.provider = provider = provider_of(plan)
        self._plan = plan
        self._secret_headers = secret_headers
        self._deduplicates = deduplicates
        self._templates = _templates_of(plan, provider)
        pointers = {
            place for listed in self._templates.values() for each in listed for place in each.pointers
        }
        pointers.update(provider.handshake_pointers if provider else ())
        self._pointers = _pointer_set(frozenset(pointers), LONGEST_VALUE) if pointers else None
        self._defaults = {"specversion": "1.0", "type": plan.default_type, "source": plan.default_source}

    def decode(self, webhook: Webhook) -> Event | Handshake:
        """Return the webhook's event. Raises InvalidEvent only for a request with too many extensions."""
        members = self._members_of(webhook)
        provider = self.provider
        if provider and provider.handshake and (body := provider.handshake(members)) is not None:
            return Handshake(body)
        attributes = self._defaults | self._extensions_of(webhook) | self._found(webhook.headers, members)
        if webhook.is_payload_field:
            attributes["datacontenttype"] = "application/json"
        elif content_type := _CONTENT_TYPE.fill(webhook.headers, members):
            attributes["datacontenttype"] = content_type
        if "id" not in attributes:
            attributes["id"] = (
                _id_from_content(webhook, attributes) if self._deduplicates else str(uuid.uuid4())
            )
        event = Event(attributes, webhook.data)
        return event if binary.can_carry(attributes) else forced.with_envelope(event)

    def lasting_part(self, event: Event) -> Event:
        """Return the part of an event that is the same in each redelivery, for deduplication to compare.

        Headers such as a count of retries change, and so can the body of an event that has a unique id.
        """
        lasting = {
            name: value
            for name, value in event.attributes.items()
            if not name.startswith(HEADER_MARK) or name == "host" or name in self._templates
        }
        # No signature covers it, so it must not make a captured request look new.
        lasting.pop("datacontenttype", None)
        id_is_enough = (
            self.provider and self.provider.has_unique_signed_ids and "id" not in self._plan.attributes
        )
        return Event(lasting, b"" if id_is_enough else event.data)

    def _members_of(self, webhook: Webhook) -> Mapping[str, str]:
        if self._pointers is None:
            return {}
        is_form = not webhook.is_payload_field and forms.is_form(webhook.headers, webhook.data)
        return self._pointers.find(forms.fields_as_json(webhook.data) if is_form else webhook.data)

    def _extensions_of(self, webhook: Webhook) -> dict[str, str]:
        if not (parts := self._plan.extensions_from):
            return {}
        return extensions_from(parts, webhook.method, webhook.target, webhook.headers, self._secret_headers)

    def _found(self, headers: Mapping[str, str], members: Mapping[str, str]) -> dict[str, str]:
        """Return each attribute for which a template finds a value."""
        found = {}
        for name, templates in self._templates.items():
            for template in templates:
                value = template.fill(headers, members)
                if value and (name != "time" or (value := _as_timestamp(value))):
                    found[name] = value
                    break
        return found


def _templates_of(plan: WebhookPlan, provider: Provider | None) -> dict[str, list[Template]]:
    """Return the templates for each attribute: first the source's own, and then the preset."""
    templates = {name: [Template(((each.prefix, each.place),))] for name, each in plan.attributes.items()}
    preset = (
        provider.attributes if provider else _FROM_CE_HEADERS if "headers" in plan.extensions_from else {}
    )
    for name, texts in preset.items():
        dots = name == "type" and provider is not None and provider.has_slashes_in_types
        if not (name == "source" and plan.has_fixed_source):
            templates.setdefault(name, []).extend(Template.parse(text, dots) for text in texts)
    return templates


def _as_timestamp(text: str) -> str | None:
    """Return an RFC 3339 time as it is, and Unix seconds or milliseconds in that form, to the second."""
    if unix := _UNIX_TIME.fullmatch(text):
        return f"{datetime.fromtimestamp(int(unix[1]), UTC):%Y-%m-%dT%H:%M:%SZ}"
    return text if is_timestamp(text) else None


def _id_from_content(webhook: Webhook, attributes: Mapping[str, str]) -> str:
    """Return an id that the same request always gets. No credential goes into it."""
    request = (webhook.method, webhook.target.partition("?")[0], ascii(query_of(webhook.target)))
    digest = hashlib.sha256(msgspec.msgpack.encode((request, attributes), order="deterministic"))
    digest.update(webhook.data)
    return digest.hexdigest()[:32]
