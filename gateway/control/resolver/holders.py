"""Who holds each route, stream, topic and group: the part of a Plan that has to outlast a restart."""

from msgspec import Struct

from gateway.plan.model import Route, SourcePlan


class Holders(Struct, frozen=True):
    """What each resource holds, by its name in the Plan. There is no credential in it."""

    routes: frozenset[tuple[str, bool, Route]] = frozenset()
    """A source, whether it is public, and one of its routes."""
    names: frozenset[tuple[str, str]] = frozenset()
    """A stream, topic or group, and its holder."""
    generations: frozenset[tuple[str, str, str]] = frozenset()
    """A broker, one of its triggers that is a successor, and that trigger's generation."""

    def has_routes_of(self, source: SourcePlan) -> bool:
        return all((source.name, source.public, route) in self.routes for route in source.routes)
