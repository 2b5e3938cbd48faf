"""Patterns with which a cluster's operator gives Kafka topics and groups to namespaces."""

import re
from dataclasses import dataclass

from gateway.control.resources.model import ServedMetadata

_PLACEHOLDER = re.compile(r"\{(namespace|name|uid)\}")
_WRITTEN = re.compile(rf"(?:([-a-z0-9]+)/)?((?:[-.\w]|{_PLACEHOLDER.pattern})+)", re.ASCII)
_ANY_VALUE = {"namespace": "[-a-z0-9]+", "name": "[-.a-z0-9]+", "uid": "[-0-9a-f]{36}"}


@dataclass(frozen=True)
class NamePattern:
    """A name that may hold {namespace}, {name} and {uid}, for all namespaces or for one."""

    template: str
    namespace: str | None = None

    @classmethod
    def parse(cls, text: str) -> "NamePattern":
        """Read `[NAMESPACE/]TEMPLATE`. Raises ValueError."""
        match = _WRITTEN.fullmatch(text)
        if match is None:
            raise ValueError("may hold only letters, digits, '.', '_', '-', {namespace}, {name} and {uid}")
        namespace, template = match[1], match[2]
        if not (namespace or "{namespace}" in template or "{uid}" in template):
            raise ValueError(
                "would let every namespace use the name; add {namespace}, or write NAMESPACE/NAME"
            )
        return cls(template, namespace)

    def gives(self, name: str, resource: ServedMetadata) -> bool:
        """Whether the pattern spells this name for this resource."""
        values = {"namespace": resource.namespace, "name": resource.name, "uid": resource.uid or ""}
        spelt = _PLACEHOLDER.sub(lambda match: values[match[1]], self.template)
        return self.namespace in (None, resource.namespace) and spelt == name

    def may_give_elsewhere(self, name: str, namespace: str) -> bool:
        """Whether the pattern could spell this name for a resource outside this namespace."""
        parts = _PLACEHOLDER.split(self.template)
        # `split` puts the placeholders at the odd positions.
        shape = "".join(
            _ANY_VALUE[part] if index % 2 else re.escape(part) for index, part in enumerate(parts)
        )
        return self.namespace != namespace and re.fullmatch(shape, name) is not None
