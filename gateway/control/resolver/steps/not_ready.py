"""Lists the resources that are not Ready in the Plan, since the Plan is all that a pod's status page has."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest

from gateway.control.resolver.kinds.kind import PlanParts
from gateway.control.resolver.status import Problem, Status
from gateway.plan.codec import size_of
from gateway.plan.model import Fault, NotReady, NotReadyList

BYTES_IN_A_CLUSTER = 40_000
BYTES_IN_FILES = 2_000_000
_MOST_FAULTS = 3
_LONGEST_MESSAGE = 600
_LONGEST_NAME = 400


def entry_for(status: Status, parts: PlanParts, broker: str | None = None) -> NotReady | None:
    """Describe the resource, unless it is Ready or the controller is still finding out."""
    problems = [problem for problem in status.problems if not problem.is_provisional]
    if not problems:
        return None
    return NotReady(
        kind=_shortened(status.key.shown_kind, _LONGEST_NAME),
        name=_shortened(status.key.path, _LONGEST_NAME),
        faults=tuple(map(_fault, problems[:_MOST_FAULTS])),
        faults_left_out=max(len(problems) - _MOST_FAULTS, 0),
        source=parts.source.name if parts.source else None,
        trigger=(broker, parts.trigger.name) if broker and parts.trigger else None,
    )


def fitted_list(entries: Iterable[NotReady], most_bytes: int) -> NotReadyList:
    """Keep the first entries of each namespace in turn, so that one team's cannot hide another's."""
    by_namespace: dict[str, list[NotReady]] = defaultdict(list)
    for entry in entries:
        by_namespace[entry.name.partition("/")[0]].append(entry)
    rounds = zip_longest(*(listed for _, listed in sorted(by_namespace.items())))
    kept = []
    for entry in filter(None, chain.from_iterable(rounds)):
        if (size := size_of(entry)) <= most_bytes:
            most_bytes -= size
            kept.append(entry)
    return NotReadyList(tuple(kept), sum(map(len, by_namespace.values())) - len(kept))


def _fault(problem: Problem) -> Fault:
    return Fault(problem.reason, _shortened(problem.message, _LONGEST_MESSAGE))


def _shortened(text: str, length: int) -> str:
    """Cut out the middle, because a message starts with the cause and ends with the fix."""
    if len(text) > length:
        text = f"{text[: length // 2]} [...] {text[-length // 2 :]}"
    return text.encode(errors="replace").decode()
