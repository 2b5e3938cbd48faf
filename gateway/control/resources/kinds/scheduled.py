"""Knative's PingSource, and the CronJobSource that came before it."""

import base64
from typing import Any, Self

from pydantic import model_validator

from gateway.control.resources.destination import Destination
from gateway.control.resources.kinds.source import CloudEventOverrides
from gateway.control.resources.model import ServedObject
from gateway.events import media_types
from gateway.values.cron import Cron
from gateway.values.fields import Model


class _ScheduleSpec(Model):
    schedule: str = "* * * * *"
    """A cron schedule, with optional seconds before it. The default is every minute."""
    timezone: str | None = None
    """The schedule's time zone, such as Europe/Berlin. The default is UTC."""
    data: str | None = None
    """The event's data, as text."""
    sink: Destination
    """Where events are sent."""
    ce_overrides: CloudEventOverrides | None = None
    """Changes to every event's attributes."""

    @model_validator(mode="after")
    def _has_valid_schedule(self) -> Self:
        Cron(self.schedule, self.timezone)
        return self


class PingSpec(_ScheduleSpec):
    content_type: str | None = None
    """The media type of the data."""
    data_base64: str | None = None
    """The event's data, in base64."""

    @model_validator(mode="after")
    def _has_valid_data(self) -> Self:
        if self.data and self.data_base64:
            raise ValueError("may have data or dataBase64, but not both")
        if not (self.content_type or "").isprintable():
            raise ValueError("has a control character in contentType")
        if media_types.is_envelope(self.content_type or ""):
            raise ValueError("cannot have a CloudEvents envelope as its contentType; that is for the data")
        try:
            self.body()
        except ValueError:
            raise ValueError("has a dataBase64 that is not base64") from None
        return self

    def body(self) -> bytes:
        if self.data_base64:
            return base64.b64decode("".join(self.data_base64.split()), validate=True)
        return (self.data or "").encode()


class CronJobSpec(_ScheduleSpec):
    service_account_name: Any = None
    """Not applied."""
    resources: Any = None
    """Not applied."""


class PingSource(ServedObject):
    API_VERSION = "sources.knative.dev/v1"
    OLDER_VERSIONS = ("v1beta2",)
    KIND = "PingSource"
    PLURAL = "pingsources"

    spec: PingSpec
    """Sends an event on a schedule."""


class CronJobSource(ServedObject):
    API_VERSION = "sources.eventing.knative.dev/v1alpha1"
    KIND = "CronJobSource"
    PLURAL = "cronjobsources"

    spec: CronJobSpec
    """Sends a JSON event on a schedule. PingSource is its successor."""
