import time

from gateway.plan.model import Start
from gateway.stores.start_notes import StartNotes


async def test_an_age_counts_back_from_the_first_try_also_after_a_restart(tmp_path):
    planned, notes = Start(age=60), StartNotes(tmp_path, "topic")
    first = notes.start_of("group", planned)
    assert first.time <= time.time() - 60
    await notes.add("group", planned, first)
    await notes.add("group", planned, Start(time=time.time()))
    assert StartNotes(tmp_path, "topic").start_of("group", planned) == first
