"""The rules for an EventTransform: whether it runs here, whether it can, and how long a chain may be."""

from collections.abc import Iterator

from gateway.control.resolver.scope import Scope
from gateway.control.resolver.status import Problem, Unresolved
from gateway.control.resources.kinds.transform import EventTransform
from gateway.control.resources.model import ObjectKey, Rejected
from gateway.plan.model import Transform

TRANSFORMATION_READY = "TransformationReady"
EVENT_POLICIES_READY = "EventPoliciesReady"
LONGEST_CHAIN = 8

Chain = tuple[ObjectKey, ...]
"""The transformations that an event has passed so far."""


class TracedFault(Unresolved):
    """A fault whose message names the resource to fix. Each sender on the way there repeats it as it is."""


def is_a_transform_of_ours(key: ObjectKey, scope: Scope) -> bool:
    """Whether the key names an EventTransform that only this gateway can run, even if it is missing.

    Any other is reached by its address: one that --resolve names, one in a cluster that has Knative, and one
    in files that has a `status.address`.
    """
    if not EventTransform.is_kind_of(key) or scope.settings.given_address(key):
        return False
    if policy := scope.settings.cluster:
        return policy.standalone
    return isinstance(scope.catalog.objects.get(key), Rejected) or scope.catalog.addressable(key) is None


def own_problems(transform: EventTransform, scope: Scope) -> Iterator[Problem]:
    """Yield what keeps the transformation from running, apart from its sink."""
    spec = transform.spec
    expressions = {"spec": spec.jsonata, "spec.reply": spec.reply.jsonata if spec.reply else None}
    for place, jsonata in expressions.items():
        if jsonata and jsonata.fault:
            message = f"{place}.jsonata.expression {jsonata.fault.rstrip('.')}."
            yield Problem(TRANSFORMATION_READY, "InvalidExpression", message)
    try:
        scope.catalog.refuse_if_guarded(transform)
    except Unresolved as error:
        yield error.problem(EVENT_POLICIES_READY)


def extended(chain: Chain, key: ObjectKey) -> Chain:
    """Add a transformation to a chain. Raises Unresolved if that makes a circle, or too long a chain."""
    if key in chain:
        circle = " to ".join(each.path for each in (*chain[chain.index(key) :], key))
        raise TracedFault("InvalidSink", f"EventTransforms lead in a circle, from {circle}. Change one sink.")
    if len(chain) == LONGEST_CHAIN:
        message = f"{chain[0]} begins a chain of more than {LONGEST_CHAIN}. Merge some of their expressions."
        raise TracedFault("InvalidSink", message)
    return (*chain, key)


def planned(transform: EventTransform) -> Transform:
    reply = transform.spec.reply
    return Transform(
        transform.key.path,
        transform.spec.jsonata.expression,
        reply_expression=reply.jsonata.expression if reply and reply.jsonata else None,
        discards_reply=bool(reply and reply.discard),
    )
