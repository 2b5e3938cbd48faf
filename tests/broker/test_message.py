from gateway.broker.message import name_in_record
from gateway.stores import records


def test_a_record_that_crashes_its_decoder_has_no_name_so_that_it_can_still_be_parked(monkeypatch):
    monkeypatch.setattr(records, "unpack", lambda _record: 1 / 0)
    assert name_in_record(b"") is None
