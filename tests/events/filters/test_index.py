"""The index gives the same result as trying every filter, for less work."""

from hypothesis import given
from hypothesis import strategies as st

from gateway.events.event import Event
from gateway.events.filters.dialects import compile_all
from gateway.events.filters.index import FilterIndex

VALUES = st.sampled_from(["a", "ab", "ö", "%C3%B6", "text/plain"])
WANTED = st.dictionaries(st.sampled_from(["type", "source", "datamediatype"]), VALUES, min_size=1)
FILTERS = st.recursive(
    st.builds(lambda dialect, wanted: {dialect: wanted}, st.sampled_from(["exact", "prefix"]), WANTED),
    lambda inner: (
        st.builds(lambda part: {"not": part}, inner)
        | st.builds(
            lambda how, parts: {how: parts}, st.sampled_from(["all", "any"]), st.lists(inner, min_size=1)
        )
    ),
    max_leaves=4,
)
EVENTS = st.builds(
    Event,
    st.dictionaries(st.sampled_from(["type", "source", "datacontenttype"]), VALUES, min_size=2),
    st.just(b""),
    st.sampled_from([None, {}]),
)


@given(st.lists(st.lists(FILTERS, max_size=2), max_size=6), st.lists(EVENTS, min_size=5, max_size=10))
def test_it_finds_exactly_the_filters_that_match(filters, events):
    index = FilterIndex(enumerate(filters))
    for event in events:
        expected = [number for number, each in enumerate(filters) if compile_all(each)(event)]
        assert sorted(index.matching(event)) == expected


def test_of_250_exact_filters_that_share_a_type_only_one_is_tried():
    index = FilterIndex(
        (number, [{"exact": {"type": "order"}}, {"exact": {"source": f"s{number}"}}]) for number in range(250)
    )
    event = Event({"type": "order", "source": "s7"}, b"")
    assert [number for number, _ in index.candidates(event)] == [7]
