"""Stripe's snapshot events, and its thin events."""

from gateway.webhooks.provider import Provider, Sample
from gateway.webhooks.signing import Scheme


def _sample(delivery_id: str, name: str | None) -> Sample:
    event = {"id": delivery_id, "object": "event", "type": name or "invoice.paid", "created": 1_900_000_000}
    return Sample({}, {**event, "livemode": False, "data": {"object": {"id": "in_42"}}})


STRIPE = Provider(
    name="stripe",
    title="Stripe",
    # The key is the whole text, with its whsec_.
    schemes=(
        Scheme(
            "stripe-signature",
            prefix="v1=",
            before_body="{timestamp}.",
            timestamp_header="stripe-signature",
            timestamp_prefix="t=",
        ),
    ),
    attributes={
        "id": ("{/id}",),
        "type": ("com.stripe.{/type}",),
        "subject": ("{/data/object/id}", "{/related_object/id}"),
        "time": ("{/created}",),
    },
    type_prefix="com.stripe.",
    has_unique_signed_ids=True,
    sample=_sample,
)
