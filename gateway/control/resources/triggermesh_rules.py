"""TriggerMesh's bounds and delivery rules, which its Triggers and its brokers' config file have in common."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import structs
from pydantic import AwareDatetime, Field, model_validator

from gateway.control.resources.delivery import BackoffPolicy, DeliverySpec
from gateway.control.resources.destination import Destination
from gateway.plan.model import Start
from gateway.values.fields import Model

_EntryId = Annotated[
    str, Field(pattern=r"^[0-9]{1,18}(-[0-9]{1,18})?$", strict=False, coerce_numbers_to_str=True)
]
_Date = Annotated[datetime, AwareDatetime, Field(strict=False)]


class AnyCaseModel(Model):
    """A model whose keys ignore case, as the original's do. `deadLetterUrl` and `byID` are in use."""

    @model_validator(mode="before")
    @classmethod
    def _in_our_case(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ours = {str(field.alias).lower(): field.alias for field in cls.model_fields.values()}
        return {ours.get(str(key).lower(), key): inner for key, inner in value.items()}


class IdBounds(AnyCaseModel):
    start: _EntryId | None = None
    """Only entries after this id are delivered."""
    end: _EntryId | None = None
    """Only entries before this id are delivered."""


class DateBounds(AnyCaseModel):
    start: _Date | None = None
    """Only events that were stored after this time, in RFC 3339, are delivered."""
    end: _Date | None = None
    """Only events that were stored before this time are delivered."""


class Bounds(AnyCaseModel):
    by_id: IdBounds | None = None
    """Bounds as ids of the stream's entries. At each end, an id wins over a date."""
    by_date: DateBounds | None = None
    """Bounds as times."""

    def applied_to(self, start: Start) -> Start:
        """Return the start with these bounds as Redis ids, which begin with a time in milliseconds."""
        after, before = self._id_at("start"), self._id_at("end")
        return Start(after_id=after, before_id=before) if after else structs.replace(start, before_id=before)

    def _id_at(self, end: str) -> str | None:
        date: datetime | None = getattr(self.by_date, end, None)
        return getattr(self.by_id, end, None) or (str(max(int(date.timestamp() * 1000), 0)) if date else None)


def delivery_spec(
    retry: int | None, policy: BackoffPolicy | None, delay: str | None, dead_letter: Destination | None
) -> DeliverySpec:
    """Write TriggerMesh's delivery settings as Knative's. They differ in the default policy."""
    # At a constant 0.2 s, a day of retries would be 400,000 attempts at one event.
    default: BackoffPolicy = "exponential" if retry is None and dead_letter is None else "constant"
    return DeliverySpec.model_construct(
        retry=retry, backoff_policy=policy or default, backoff_delay=delay, dead_letter_sink=dead_letter
    )
