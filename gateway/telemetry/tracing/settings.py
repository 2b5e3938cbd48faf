"""Reads the OTEL_* variables that decide whether to trace, and how much. The SDK reads the others itself."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from gateway.errors import ConfigError, quoted
from gateway.values.urls import http_url

_PROTOCOL = "http/protobuf"
_FIXED_SHARES = {"always_on": 1.0, "always_off": 0.0}
_EXPORTER_PREFIXES = ("OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_TRACES_")
_HEADER = re.compile(r"""[!#$&'*+.^_`|~0-9A-Za-z-]+[ \t]*=[^";\\]*""")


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
    _check_headers(variables)
    if endpoint.lower().startswith("https:"):
        _check_tls_files(variables)
    sampler = value("TRACES_SAMPLER", "parentbased_always_on").lower()
    return None if sampler == "always_off" else _share(sampler, value("TRACES_SAMPLER_ARG", "1"))


def _check_headers(variables: Mapping[str, str]) -> None:
    """Refuse a wrong header before the SDK sees it, since the SDK would log it, credential and all."""
    for name in (f"{prefix}HEADERS" for prefix in _EXPORTER_PREFIXES):
        for number, entry in enumerate(map(str.strip, variables.get(name, "").split(",")), 1):
            decoded = unquote(entry).rstrip()
            if entry and not (_HEADER.fullmatch(entry) and decoded.isascii() and decoded.isprintable()):
                raise ConfigError(
                    f"Entry {number} of {name} is not a valid header. Write NAME=VALUE in ASCII, "
                    "and percent-encode commas, semicolons, quotes and backslashes."
                )


def _check_tls_files(variables: Mapping[str, str]) -> None:
    """Refuse a file that is missing. The SDK would only find that out when it sends spans."""
    for prefix in _EXPORTER_PREFIXES:
        for name in (f"{prefix}CERTIFICATE", f"{prefix}CLIENT_CERTIFICATE", f"{prefix}CLIENT_KEY"):
            if (path := variables.get(name)) and not os.access(path, os.R_OK):
                # The value is not repeated, since it may be the key itself.
                raise ConfigError(f"{name} names no file that can be read. Give the path of a PEM file.")


def _share(sampler: str, argument: str) -> float:
    """Return the share of new traces that a sampler records.

    Every sampler follows a trusted parent, since the edge and the broker must agree on each trace.
    """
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
