"""A Status as the `status` of a Kubernetes object."""

from gateway.kube.api import Json
from gateway.plan.status import Problem, Status

_CONDITIONS = ("Deployed", "SinkProvided", "CredentialsResolved")
_MAX_MESSAGE = 1000


def render(status: Status, generation: int, before: Json, now: str) -> Json:
    """Equal to `before` when nothing has changed, since transition times are kept."""
    invalid = any(problem.reason == "InvalidSpec" for problem in status.problems)
    conditions = [_condition("Ready", status.problems, " ".join(status.notes))]
    for name in _CONDITIONS:
        problems = tuple(problem for problem in status.problems if problem.condition == name)
        conditions.append(
            _condition(name, problems) if problems or not invalid else {"type": name, "status": "Unknown"}
        )

    earlier = {condition.get("type"): condition for condition in before.get("conditions") or ()}
    for condition in conditions:
        was = earlier.get(condition["type"], {})
        unchanged = was.get("status") == condition["status"]
        condition["lastTransitionTime"] = (unchanged and was.get("lastTransitionTime")) or now
    fields = {
        "observedGeneration": generation,
        "conditions": conditions,
        "address": status.url and {"url": status.url},
        "sinkUri": status.sink_url,
        "ceAttributes": [{"type": "*", "source": f"{status.key.namespace}.{status.key.name}"}],
    }
    return {name: value for name, value in fields.items() if value}


def readiness(rendered: Json) -> tuple[str | None, ...]:
    """The Ready condition's status, reason and message."""
    ready: Json = next((each for each in rendered.get("conditions") or () if each.get("type") == "Ready"), {})
    return tuple(ready.get(part) for part in ("status", "reason", "message"))


def _condition(name: str, problems: tuple[Problem, ...], note: str = "") -> Json:
    if not problems:
        return {"type": name, "status": "True", **({"message": note} if note else {})}
    message = " ".join(problem.message for problem in problems)[:_MAX_MESSAGE]
    return {"type": name, "status": "False", "reason": problems[0].reason, "message": message}
