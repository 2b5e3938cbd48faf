"""Knative's EventPolicy, read only far enough to know which brokers and channels it guards."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from gateway.control.resources.faults import InvalidManifest, validated
from gateway.control.resources.kinds.unsupported import UnsupportedObject
from gateway.control.resources.model import ForeignModel, ObjectKey
from gateway.values.fields import Model, Text


class _Named(ForeignModel):
    kind: Text
    name: Text


class _Requirement(Model):
    key: Text
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] | None = None

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        is_positive = self.operator in ("In", "Exists")
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in (self.values or ())) == is_positive
        return (self.key in labels) == is_positive


class _Selector(ForeignModel):
    kind: str | None = None
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Requirement] | None = None

    def selects(self, key: ObjectKey, labels: Mapping[str, str]) -> bool:
        return (
            (self.kind or key.kind).lower() == key.kind.lower()
            and (self.match_labels or {}).items() <= labels.items()
            and all(each.is_met_by(labels) for each in self.match_expressions or ())
        )


class _Guarded(ForeignModel):
    ref: _Named | None = None
    selector: _Selector | None = None

    def includes(self, key: ObjectKey, labels: Mapping[str, str]) -> bool:
        if self.ref and (self.ref.kind.lower(), self.ref.name) == (key.kind.lower(), key.name):
            return True
        return self.selector.selects(key, labels) if self.selector else self.ref is None


class _PolicySpec(ForeignModel):
    to: list[_Guarded] | None = None


class EventPolicy(UnsupportedObject):
    API_VERSION: ClassVar[str] = "eventing.knative.dev/v1alpha1"
    KIND: ClassVar[str] = "EventPolicy"
    PLURAL: ClassVar[str] = "eventpolicies"

    def covers(self, key: ObjectKey, labels: Mapping[str, object]) -> bool:
        """Whether the policy applies to this object. If `to` is missing or invalid, it applies to all."""
        try:
            guarded = validated(_PolicySpec, self.spec).to
        except InvalidManifest:
            return True
        texts = {name: str(value) for name, value in labels.items()}
        return not guarded or any(each.includes(key, texts) for each in guarded)
