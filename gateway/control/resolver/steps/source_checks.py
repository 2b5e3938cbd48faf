"""Lists what a source checks, so that two sources that ask for one route can be compared."""

from collections.abc import Hashable

from gateway.control.resolver.kinds.kind import Resource
from gateway.control.resources.kinds.source import HttpSource
from gateway.control.resources.model import Rejected


def checks_of(resource: Resource) -> set[Hashable]:
    """Return a value for each check that the resource makes on a request. Equal values are the same check."""
    written = resource.written
    if isinstance(written, Rejected):
        # What it would check is unknown, so no other source can be said to check the same.
        return {resource.key}
    if not isinstance(written, HttpSource):
        return set()
    spec = written.spec
    checks = {
        # A Secret's name means another Secret in each namespace.
        "credentials": spec.all_credentials and (resource.key.namespace, spec.all_credentials),
        "rateLimiter": spec.rate_limiter,
        "schemas": spec.schemas,
        "deduplication": spec.deduplication,
        "stampIdentity": spec.stamp_identity,
    }
    return {(key, repr(check)) for key, check in checks.items() if check}
