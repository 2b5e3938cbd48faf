"""Knative's EventTransform: a JSONata expression that reshapes each event."""

from functools import cached_property
from typing import Self

from pydantic import model_validator

from gateway.control.resources.destination import Destination
from gateway.control.resources.model import ServedObject
from gateway.transform.syntax import check_expression
from gateway.values.fields import Model, Text


class Jsonata(Model):
    expression: Text
    """A JSONata expression. Its result takes the place of its whole input."""

    # Not a validator, since an expression that Knative runs need not parse here. Cached, since the resolver
    # asks in every pass.
    @cached_property
    def fault(self) -> str | None:
        """Why the expression cannot be used, in words that follow the field's name."""
        try:
            check_expression(self.expression)
        except ValueError as error:
            return str(error)
        return None


class TransformReply(Model):
    jsonata: Jsonata | None = None
    """Transforms the sink's reply."""
    discard: bool | None = None
    """Whether the sink's reply is dropped."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if self.discard and self.jsonata:
            raise ValueError("has both discard and jsonata; remove one")
        return self


class TransformSpec(Model):
    jsonata: Jsonata
    """Transforms each event. The input is the event as structured JSON, with the payload under data."""
    sink: Destination | None = None
    """Where the result goes. With no sink, the result is the reply."""
    reply: TransformReply | None = None
    """What becomes of the sink's reply. The default is to pass it on."""

    @model_validator(mode="after")
    def _has_a_sink_for_its_reply(self) -> Self:
        if self.reply and not self.sink:
            raise ValueError("has a reply but no sink to reply; add a sink, or remove reply")
        return self


class EventTransform(ServedObject):
    API_VERSION = "eventing.knative.dev/v1alpha1"
    KIND = "EventTransform"
    PLURAL = "eventtransforms"
    MAY_BE_ONLY_AN_ADDRESS = True
    ADDRESS_EXCUSES_SPEC = True

    spec: TransformSpec
    """Reshapes events with JSONata. A ref to it, from any sink, applies it on the way."""
