import pytest

from gateway.events.header_text import text_of
from tests.support.wire import parsed


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"plain", "plain"),
        ("Köln €".encode(), "Köln €"),
        ("Köln".encode("latin-1"), "Köln"),
        ("Ã¶ ö".encode("latin-1"), "Ã¶ ö"),
    ],
)
def test_a_value_is_utf_8_or_else_wholly_latin_1(raw, text):
    assert text_of(parsed(raw)) == text
