"""When a change to the files is read."""

from pathlib import Path

from gateway.control.feeds.listing import Stamp
from gateway.control.feeds.settling import SettlingFiles

SOURCE, BUSY = Path("source.yaml"), Path("busy.json")
FULL, EDITED, EMPTY = Stamp(1, size=9), Stamp(1, size=8), Stamp(1, size=0)


def first_load(versions, is_busy=False):
    """Poll once for each version of the source's file. Return the poll that loads, and the version loaded."""
    settling = SettlingFiles({SOURCE: FULL})
    for count, version in enumerate(versions, 1):
        settled = settling.poll({SOURCE: version} | ({BUSY: Stamp(2, size=count)} if is_busy else {}))
        if settled is not None:
            return count, settled
    return None


def test_an_edit_is_read_once_two_polls_agree():
    assert first_load([FULL, EDITED, EDITED]) == (3, {SOURCE: EDITED})


def test_an_empty_file_is_believed_only_after_a_second():
    assert first_load([EMPTY] * 5 + [FULL] * 9) is None
    assert first_load([EMPTY] * 9) == (6, {SOURCE: EMPTY})


def test_a_busy_file_delays_an_edit_only_so_long():
    assert first_load([EDITED] * 9, is_busy=True) == (7, {SOURCE: EDITED})


def test_a_busy_file_does_not_make_an_empty_one_believed_sooner():
    assert first_load([FULL] * 9 + [EMPTY] * 5 + [FULL] * 9, is_busy=True) is None


def test_a_file_that_never_stops_changing_is_reported_until_it_does():
    settling, reported = SettlingFiles({}), []
    for size in [*range(1, 26), 25]:
        settling.poll({BUSY: Stamp(2, size=size)})
        reported.append(settling.unsettled)
    assert reported == [[]] * 24 + [[BUSY], []]
