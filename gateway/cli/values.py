"""Reads the text of a flag. Each function raises ValueError, which click shows beside the flag's name."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network

from gateway.values import quantities
from gateway.values.urls import http_url

size = quantities.size
duration = quantities.positive_seconds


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


def stream_name(text: str) -> tuple[str, str]:
    if not re.fullmatch(r"[-a-z0-9]+/.+", text):
        raise ValueError("write NAMESPACE/STREAM")
    namespace, _, stream = text.partition("/")
    return namespace, stream
