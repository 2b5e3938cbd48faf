"""Looks up the host of a sink or a store, and checks each address against the denied networks."""

import asyncio
import socket
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Network = IPv4Network | IPv6Network

# Where clouds serve instance metadata, and with it credentials: link-local, and AWS's IPv6 address.
ALWAYS_DENIED = tuple(map(ip_network, ("169.254.0.0/16", "fe80::/10", "fd00:ec2::254/128")))
_NAT64 = IPv6Network("64:ff9b::/96")


async def addresses_of(host: str) -> list[str]:
    """Return the IP addresses of a name or a literal address, in the order to try them. Raises OSError."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, 0, type=socket.SOCK_STREAM)
    except ValueError:
        raise OSError("the name is not valid") from None
    return list(dict.fromkeys(str(record[4][0]) for record in found))


def is_denied(address_text: str, denied: Iterable[Network]) -> bool:
    """Whether a connection to this address would reach a denied network, however the address is written."""
    address = ip_address(address_text)
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        address = ip_address(address.packed[-4:])
    forms = [address]
    if address.is_unspecified:
        # A connection to 0.0.0.0 or :: arrives on loopback.
        forms.append(ip_address("127.0.0.1" if address.version == 4 else "::1"))
    return any(form in network for network in denied for form in forms)
