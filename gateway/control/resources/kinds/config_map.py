"""A ConfigMap, which holds the settings of a Redis or Kafka store."""

from gateway.control.resources.model import Object


class ConfigMap(Object):
    # Any ConfigMap may lie among the manifests, so a value is judged only where it is used.
    data: dict[str, object] | None = None

    def texts(self) -> dict[str, str]:
        return {key: "" if value is None else str(value).strip() for key, value in (self.data or {}).items()}
