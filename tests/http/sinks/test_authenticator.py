import pytest

from gateway.http.sinks.authenticator import may_repeat_a_credential
from gateway.http.sinks.sink import SinkResponse


@pytest.mark.parametrize(
    ("header_value", "query", "error", "repeats"),
    [
        (None, "code=Qs3cretKey%3D&v=1", "no function at /api?code=Qs3cretKey%3D&v=1", True),
        ('Token token="Ms3cret1234", user="bob"', "", "bad token Ms3cret1234", True),
        ("Bearer ab/cdefghijkl", "", '{"token": "ab\\/cdefghijkl"}', True),
        ("Bearer a-b", "", "a-b is wrong", True),
        ("Basic shop:hunter2", "", "hunter2 is wrong", True),
        ("Bearer ab/cdefghijkl", "v=1", "line 1 of the order is empty; Bearer tokens are fine", False),
    ],
    ids=["query", "several words", "escaped", "short", "Basic without base64", "harmless"],
)
def test_which_errors_may_repeat_a_credential(header_value, query, error, repeats):
    response = SinkResponse({}, bytearray(error.encode()), 500)
    assert may_repeat_a_credential(response, header_value, query) is repeats
