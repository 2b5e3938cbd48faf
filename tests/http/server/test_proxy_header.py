"""The parser of PROXY headers."""

from ipaddress import ip_address

import pytest

from gateway.errors import Refusal
from gateway.http.server.proxy_protocol.header import MAX_HEADER_BYTES, parse_header
from tests.http.server.proxy_headers import field, raw_v2, v1, v2

LONGEST_IPV6 = ":".join(["ffff"] * 8)
VALID = {
    "v1 IPv4": (b"PROXY TCP4 192.0.2.1 198.51.100.1 0 65535\r\n", "192.0.2.1"),
    "v1 IPv6": (v1("2001:DB8::1"), "2001:db8::1"),
    "v1 IPv4 in IPv6": (v1("::ffff:192.0.2.1"), "::ffff:192.0.2.1"),
    "v1 unknown": (b"PROXY UNKNOWN\r\n", None),
    "v1 longest": (f"PROXY UNKNOWN {LONGEST_IPV6} {LONGEST_IPV6} 65535 65535\r\n".encode(), None),
    "v2 IPv4": (
        bytes.fromhex("0d0a0d0a000d0a515549540a 21 11 000c c0000201 c6336401 1267 01bb"),
        "192.0.2.1",
    ),
    "v2 IPv6": (v2("2001:db8::1"), "2001:db8::1"),
    "v2 datagrams": (raw_v2(0x21, 0x12, v2("192.0.2.1")[16:]), "192.0.2.1"),
    "v2 with fields": (v2("192.0.2.1", field(0x02, b"a.test") + field(0xEA, b"\r\n\r\n")), "192.0.2.1"),
    "v2 longest": (v2("192.0.2.1", field(0x04, bytes(MAX_HEADER_BYTES - 31))), "192.0.2.1"),
    "v2 local": (raw_v2(0x20, 0x00), None),
    "v2 local with addresses": (raw_v2(0x20, 0x11, v2("192.0.2.1")[16:]), None),
    "v2 unspecified": (raw_v2(0x21, 0x00, b"anything"), None),
    "v2 Unix": (raw_v2(0x21, 0x31, b"/run/a".ljust(216, b"\0")), None),
}


@pytest.mark.parametrize(("text", "source"), VALID.values(), ids=VALID)
@pytest.mark.parametrize("following", [b"", b"POST / HTTP/1.1\r\n"], ids=["alone", "followed"])
def test_a_header_gives_its_size_and_its_source(text, source, following):
    assert parse_header(text + following) == (len(text), source and ip_address(source))


@pytest.mark.parametrize("text", [text for text, _ in VALID.values()], ids=VALID)
def test_any_part_of_a_header_asks_for_more(text):
    assert {parse_header(text[:size]) for size in range(len(text))} == {None}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (b"PO", "no PROXY header"),
        (b"\x16", "no PROXY header"),
        (b"\r\nPOST", "no PROXY header"),
        (b"proxy TCP4", "no PROXY header"),
        (b"PROXY UNKNOWN " + b"x" * 92 + b"\r\n", "within 107 bytes"),
        (v1("192.0.2.1").replace(b"\r", b""), "CR LF"),
        (v1("192.0.2.1").replace(b"TCP4", b"UDP4"), "TCP4 or TCP6"),
        (v1("192.0.2.1").replace(b" 443", b""), "two ports"),
        (v1("192.0.2.1").replace(b"443", b"+443"), "two ports"),
        (v1("192.0.2.1").replace(b"443", b"65536"), "port over"),
        (v1("192.0.2.1").replace(b"TCP4", b"TCP6"), "not IPv6"),
        (v1("192.0.2.1").replace(b"127.0.0.1", b"::1"), "not IPv4"),
        (v1("192.0.2.01"), "not IPv4"),
        (v1("fe80::1%eth0"), "two addresses"),
        (b"PROXY UNKNOWNS\r\n", "TCP4 or TCP6"),
        (raw_v2(0x11, 0x11, bytes(12)), "version or command 0x11"),
        (raw_v2(0x22, 0x11, bytes(12)), "version or command 0x22"),
        (raw_v2(0x21, 0x41, bytes(12)), "family or transport 0x41"),
        (raw_v2(0x21, 0x13, bytes(12)), "family or transport 0x13"),
        (raw_v2(0x21, 0x11, bytes(11)), "too short"),
        (raw_v2(0x21, 0x21, bytes(35)), "too short"),
        (raw_v2(0x20, 0x00, bytes(MAX_HEADER_BYTES - 15))[:16], "limit of 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused_with_its_fault(text, fault):
    with pytest.raises(Refusal, match=fault):
        parse_header(text)
