"""Renders a Status as the `status` of a Kubernetes object, with the fields that its kind has in Knative."""

from collections.abc import Sequence

from gateway.control.controller.store_states import STORE_READY, has_a_store
from gateway.control.kube.api import Json
from gateway.control.resolver.kinds.status_fields import StatusField
from gateway.control.resolver.kinds.table import kind_named
from gateway.control.resolver.status import (
    DEPLOYED,
    IDENTITY_CREATED,
    INVALID_SPEC,
    PARENT_NOT_FOUND,
    Problem,
    Status,
)

_MAX_MESSAGE = 1000


def render(status: Status, generation: int, before: Json, now: str) -> Json:
    """Return the new `status`. It equals `before` if nothing changed, because transition times are kept."""
    kind = kind_named(status.key.group, status.key.kind)
    assert kind
    unexamined = any(problem.reason in (INVALID_SPEC, PARENT_NOT_FOUND) for problem in status.problems)
    conditions = [_condition("Ready", status.problems, " ".join(status.notes))]
    of_the_store = [STORE_READY] if has_a_store(status) else []
    for name in (DEPLOYED, *of_the_store, *kind.conditions):
        problems = [problem for problem in status.problems if problem.condition == name]
        conditions.append(
            _condition(name, problems) if problems or not unexamined else {"type": name, "status": "Unknown"}
        )
    for name, holds, reason in kind.summaries(status):
        conditions.append({"type": name, "status": str(holds), "reason": reason})
    if status.identity:
        conditions.append(_condition(IDENTITY_CREATED, status.identity.problems))

    earlier = _conditions_in(before)
    for condition in conditions:
        was = earlier.get(condition["type"], {})
        unchanged = was.get("status") == condition["status"]
        condition["lastTransitionTime"] = (unchanged and was.get("lastTransitionTime")) or now
    fields = {field.name: _value_of(field, status, before) for field in kind.status_fields}
    return _without_blanks({"observedGeneration": generation, "conditions": conditions, **fields})


def readiness(rendered: Json) -> tuple[str | None, ...]:
    """Return the Ready condition's status, reason and message."""
    ready = _conditions_in(rendered).get("Ready", {})
    return tuple(ready.get(part) for part in ("status", "reason", "message"))


def _value_of(field: StatusField, status: Status, before: Json) -> object:
    value = field.value_in(status)
    earlier = before.get(field.name)
    if field.keeps_other_keys and isinstance(earlier, dict) and isinstance(value, dict):
        return earlier | value
    return value


def _conditions_in(rendered: Json) -> dict[str, Json]:
    """Index the conditions by type. Under a CRD that is not ours, a status can have any shape."""
    listed = rendered.get("conditions")
    if not isinstance(listed, list):
        return {}
    return {str(each.get("type")): each for each in listed if isinstance(each, dict)}


def _without_blanks(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _condition(name: str, problems: Sequence[Problem], note: str = "") -> Json:
    if not problems:
        return _without_blanks({"type": name, "status": "True", "message": note})
    known = [problem for problem in problems if not problem.is_unknown]
    shown = known or problems
    message = " ".join(problem.message for problem in shown)[:_MAX_MESSAGE]
    status = "False" if known else "Unknown"
    return {"type": name, "status": status, "reason": shown[0].reason, "message": message}
