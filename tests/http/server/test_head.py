"""The quick way through a head gives what the careful way does."""

import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import Refusal
from gateway.http.server.http1 import head

NAMES = st.sampled_from([b"Host", b"host", b"Ce-Id", b"X", b"X ", b"", b"Content-Length", b"\xc3\xa9"])
PIECES = st.sampled_from(
    [b":", b": ", b"1", b"a", b"\t", b" ", b"\r", b"\n", b"\0", b"\x7f", b"\xff", b"\xc2\x85"]
)
LINES = st.builds(
    lambda name, colon, rest: name + colon + b"".join(rest),
    NAMES,
    st.sampled_from([b":", b":", b""]),
    st.lists(PIECES, max_size=3),
)


# These push every other name out of the known ones.
MADE_UP_NAMES = b"POST / HTTP/1.1\r\n" + b"".join(b"x%d: 1\r\n" % number for number in range(1100))


def outcome(text):
    try:
        request = head.parse_head(text)
    except Refusal as refusal:
        return refusal.detail
    return request.headers, set(request.conflicting), request.length


@given(st.lists(LINES, max_size=4))
def test_a_head_is_read_alike_whether_or_not_its_names_are_known(lines):
    text = b"\r\n".join([b"POST / HTTP/1.1", *lines, b""])
    head.parse_head(MADE_UP_NAMES)
    first = outcome(text)
    outcome(b"POST / HTTP/1.1\r\nHost: a\r\nhost: a\r\nCe-Id: 1\r\nX: 1\r\nContent-Length: 1\r\n")
    assert outcome(text) == first
    if not isinstance(first, str):
        assert set("".join([*first[0], *first[0].values()])).isdisjoint("\r\n\0\x7f")


def test_made_up_names_take_bounded_memory():
    tracemalloc.start()
    try:
        for number in range(3000):
            head.parse_head(b"POST / HTTP/1.1\r\nx%d: 1\r\ny%b%d: 1\r\n" % (number, b"y" * 1000, number))
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, head.__file__)])
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in snapshot.traces) < 512 * 200
