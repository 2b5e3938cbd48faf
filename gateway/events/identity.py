"""The attributes that say who produced an event, from CloudEvents' Auth Context extension."""

from gateway.events.event import Event

IDENTITY_ATTRIBUTES = ("authtype", "authid", "authclaims")
UNAUTHENTICATED = "unauthenticated"


def identity_of(event: Event) -> dict[str, str]:
    return {name: event.attributes[name] for name in IDENTITY_ATTRIBUTES if name in event.attributes}


def without_a_new_identity(reply: Event, original: Event) -> Event:
    """Return a reply that claims at most the identity of the event that it answers."""
    if identity_of(reply).items() <= identity_of(original).items():
        return reply
    return reply.without(IDENTITY_ATTRIBUTES).with_attributes({"authtype": UNAUTHENTICATED})
