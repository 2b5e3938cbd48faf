"""Puts the problems of all kinds of resource in one list, with which the status page opens."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from typing import Any

from gateway.admin.snapshot.problems import PageProblem, Severity
from gateway.bounds.turns import in_turns

_MOST_SHOWN = 100


async def summarise(problems: Iterable[PageProblem], wanted: str) -> dict[str, Any]:
    """List the problems that match the search text, the worst first, and count all of them.

    Each kind of problem gets a row in turn, so that hundreds of one kind cannot hide another.
    """
    totals: Counter[Severity] = Counter()
    groups: dict[Severity, dict[object, list[PageProblem]]] = {each: defaultdict(list) for each in Severity}
    async for problem in in_turns(problems):
        totals[problem.severity] += 1
        if not wanted or wanted in problem.text:
            groups[problem.severity][problem.kind, problem.state, problem.reason].append(problem)
    in_order = (
        problem
        for by_kind in groups.values()
        for problem in chain.from_iterable(zip_longest(*by_kind.values()))
        if problem
    )
    return {
        "problem_totals": {each.value: totals[each] for each in Severity},
        "problem_count": sum(len(listed) for by_kind in groups.values() for listed in by_kind.values()),
        "problems": [each._asdict() for each in islice(in_order, _MOST_SHOWN)],
    }
