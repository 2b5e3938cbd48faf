"""Address templates, which give each source its URL and its routes."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from gateway.control.resources.model import ObjectKey
from gateway.errors import ConfigError
from gateway.plan.model import Route
from gateway.values.urls import http_url

_PLACEHOLDER = re.compile(r"\{(kind|name|namespace)\}")


@dataclass(frozen=True)
class AddressTemplate:
    """A URL that may hold {kind}, {namespace} and {name}. Any other text raises ConfigError."""

    text: str

    def __post_init__(self) -> None:
        sample = self._base(ObjectKey("", "kind", "namespace", "name"))
        if "{" in sample or "}" in sample:
            raise ConfigError("An address template may hold only {kind}, {name} and {namespace} in braces.")
        try:
            url = http_url(sample)
        except ValueError as error:
            raise ConfigError(f"The address template {error}.") from None
        if url.query or url.fragment or url.username or not sample.isascii():
            raise ConfigError("An address template is a scheme, a host and a path in ASCII, and no more.")

    @property
    def has_placeholders(self) -> bool:
        return _PLACEHOLDER.search(self.text) is not None

    def url(self, source: ObjectKey, path: str | None) -> str:
        return self._base(source) + quote(_absolute(path), safe="/:@!$&'()*+,;=")

    def routes(self, source: ObjectKey, path: str | None) -> tuple[Route, ...]:
        """Return the routes of a source. The host counts only if the template has a placeholder in it."""
        base = urlsplit(self._base(source))
        host = (base.hostname or "").rstrip(".") if "{" in urlsplit(self.text).netloc else ""
        prefix = unquote(base.path)
        if path:
            return (Route(prefix + _absolute(path), host),)
        subtree = Route(f"{prefix}/", host)
        return (Route(prefix, host), subtree) if prefix else (subtree,)

    def _base(self, source: ObjectKey) -> str:
        values = {"kind": source.kind.lower(), "namespace": source.namespace, "name": source.name}
        return _PLACEHOLDER.sub(lambda found: values[found[1]], self.text).rstrip("/")


def _absolute(path: str | None) -> str:
    return unquote(path if path.startswith("/") else f"/{path}") if path else ""
