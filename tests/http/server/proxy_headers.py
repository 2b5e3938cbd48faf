"""PROXY headers, as a load balancer writes them."""

import struct
from ipaddress import ip_address

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"


def v1(source):
    family, destination = ("TCP6", "::1") if ":" in source else ("TCP4", "127.0.0.1")
    return f"PROXY {family} {source} {destination} 4711 443\r\n".encode()


def v2(source, fields=b""):
    packed = ip_address(source).packed
    addresses = packed + bytes(len(packed)) + struct.pack("!HH", 4711, 443)
    return raw_v2(0x21, 0x11 if len(packed) == 4 else 0x21, addresses + fields)


def raw_v2(command, family, rest=b""):
    return SIGNATURE + struct.pack("!BBH", command, family, len(rest)) + rest


def field(kind, value):
    return struct.pack("!BH", kind, len(value)) + value
