"""Reads the networks in NO_PROXY, as kubectl does. The HTTP client itself matches only names there."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment


def is_in_no_proxy_network(url: str) -> bool:
    """Whether the URL's host is an address in one of NO_PROXY's networks, such as 10.96.0.0/12."""
    for entry in getproxies_environment().get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(urlsplit(url).hostname or "") in ip_network(entry.strip(), strict=False):
                return True
    return False
