"""The config file of TriggerMesh's brokers."""

from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.control.resources.delivery import BackoffPolicy, Retries
from gateway.control.resources.filters import Filter
from gateway.control.resources.triggermesh_rules import AnyCaseModel, Bounds
from gateway.values.fields import Duration
from gateway.values.urls import http_url


def _is_url_or_empty(text: str) -> str:
    if text:
        http_url(text)
    return text


_Url = Annotated[str, AfterValidator(_is_url_or_empty)]


class DeliveryOptions(AnyCaseModel):
    retry: Retries | None = None
    backoff_policy: BackoffPolicy | None = None
    backoff_delay: Duration | None = None
    dead_letter_url: _Url | None = Field(None, alias="deadLetterURL")


class TargetConfig(AnyCaseModel):
    url: _Url | None = None
    delivery_options: DeliveryOptions | None = None


class TriggerConfig(AnyCaseModel):
    filters: list[Filter] | None = None
    target: TargetConfig | None = None
    delivery_options: DeliveryOptions | None = None
    bounds: Bounds | None = None


class Ingest(AnyCaseModel):
    user: str | None = None
    password: str | None = Field(None, repr=False)


class BrokerConfig(AnyCaseModel):
    ingest: Ingest | None = None
    triggers: dict[str, TriggerConfig | None] | None = None
