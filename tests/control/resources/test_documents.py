"""YAML that is unusual, or that would be costly to load."""

import pytest

from gateway.control.resources.parsing.documents import read_documents
from gateway.errors import ConfigError

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def test_a_mapping_that_merges_another_can_be_merged_again():
    (document,) = read_documents("a.yaml", b"a: &a {x: 1}\nb: {c: &c {<<: *a, x: 2}}\nd: {<<: *c}")
    assert document.value == {"a": {"x": 1}, "b": {"c": {"x": 2}}, "d": {"x": 2}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: &a {x: 1}\nb: {<<: *a, y: 1,\n y: 2}", "a.yaml:3: .*appears twice"),
        ("a:\n" + "- " * 200_000, "a.yaml:2: .*nests over"),
        ("a: &a [*a]", "a.yaml:1: .*holds itself"),
        (LAUGHS, r"a.yaml:\d+: .*anchors repeat"),
    ],
    ids=["twice", "deep", "circle", "aliases"],
)
def test_text_that_is_not_safe_to_load_is_refused_with_its_line(text, message):
    with pytest.raises(ConfigError, match=message):
        read_documents("a.yaml", text.encode())
