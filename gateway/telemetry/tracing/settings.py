"""Reads the OTEL_* variables that decide whether to trace, and how much. The SDK reads the others itself."""

from collections.abc import Mapping

from gateway.errors import ConfigError, quoted
from gateway.values.urls import http_url

_PROTOCOL = "http/protobuf"
_FIXED_SHARES = {"always_on": 1.0, "always_off": 0.0}


def share_to_trace(variables: Mapping[str, str]) -> float | None:
    """Return the share of new traces to record, or None if tracing is off. Raises ConfigError."""

    def value(name: str, default: str = "") -> str:
        return variables.get(f"OTEL_{name}", "").strip() or default

    endpoint = value("EXPORTER_OTLP_TRACES_ENDPOINT", value("EXPORTER_OTLP_ENDPOINT"))
    exporters = value("TRACES_EXPORTER", "otlp").lower().replace(" ", "").split(",")
    if not endpoint or value("SDK_DISABLED").lower() == "true" or "otlp" not in exporters:
        return None
    try:
        http_url(endpoint)
    except ValueError:
        raise ConfigError("The OTLP endpoint must be a URL, such as http://collector:4318.") from None
    protocol = value("EXPORTER_OTLP_TRACES_PROTOCOL", value("EXPORTER_OTLP_PROTOCOL", _PROTOCOL))
    if protocol.lower() != _PROTOCOL:
        raise ConfigError(
            f"The OTLP protocol {quoted(protocol)} is not supported. Use {_PROTOCOL}, usually on port 4318."
        )
    sampler = value("TRACES_SAMPLER", "parentbased_always_on").lower()
    return None if sampler == "always_off" else _share(sampler, value("TRACES_SAMPLER_ARG", "1"))


def _share(sampler: str, argument: str) -> float:
    """Every sampler follows a trusted parent, since the edge and the broker must agree on each trace."""
    name = sampler.removeprefix("parentbased_")
    if name in _FIXED_SHARES:
        return _FIXED_SHARES[name]
    if name != "traceidratio":
        raise ConfigError(
            f"OTEL_TRACES_SAMPLER is {quoted(sampler)}. Use always_on, always_off or traceidratio."
        )
    try:
        if 0 <= (share := float(argument)) <= 1:
            return share
    except ValueError:
        pass
    raise ConfigError(
        f"OTEL_TRACES_SAMPLER_ARG is {quoted(argument)}. Use a number from 0 to 1, such as 0.01."
    )
