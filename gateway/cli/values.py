"""The text of a flag to its value. Each raises ValueError, which click shows beside the flag's name."""

import re
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network

import msgspec

from gateway.resources.urls import http_url

_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600}


def size(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d*) ?((?:[kmg]i?)?)b?", text.lower())
    if match is None:
        raise ValueError(f"{text!r} is not a size, such as 10MiB or 4096")
    return int(match[1]) * _BYTES[match[2]]


def duration(text: str) -> float:
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s|m|h|)", text):
        seconds = float(match[1]) * _SECONDS[match[2]]
    else:
        try:
            seconds = msgspec.convert(text, timedelta).total_seconds()
        except msgspec.ValidationError:
            seconds = 0
    if seconds <= 0:
        raise ValueError(f"{text!r} is not a time above zero, such as 30s, 500ms or PT30S")
    return seconds


def network(text: str) -> IPv4Network | IPv6Network:
    return ip_network(text, strict=False)


def given_address(text: str) -> tuple[str, str]:
    name, equals, url = text.partition("=")
    if not (equals and re.fullmatch(r"[^/:]+(/[^/:]+){1,2}", name)):
        raise ValueError("write KIND/NAME=URL, such as Broker/default=http://127.0.0.1:8888")
    try:
        http_url(url)
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None
    return name.lower(), url


def namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not the name of a namespace; repeat the flag to name several")
    return text


def object_name(text: str) -> tuple[str, str]:
    if not re.fullmatch(r"[-a-z0-9]+/[-.a-z0-9]+", text):
        raise ValueError("write NAMESPACE/NAME")
    namespace, _, name = text.partition("/")
    return namespace, name
