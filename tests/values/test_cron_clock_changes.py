"""Schedules around changes of the clocks, against a reference that looks at the clock each minute."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.values.cron import Cron

MINUTE = timedelta(minutes=1)
ANY_HOUR = range(24)
# The first two fields of a schedule, with the minutes and hours that they mean.
TIMES = {
    "*/30 1": ((0, 30), (1,)),
    "*/20 0": ((0, 20, 40), (0,)),
    "*/15 2,3": ((0, 15, 30, 45), (2, 3)),
    "*/30 23": ((0, 30), (23,)),
    "10 *": ((10,), ANY_HOUR),
    "0 */2": ((0,), range(0, 24, 2)),
    "*/7 *": (range(0, 60, 7), ANY_HOUR),
    "0 0": ((0,), (0,)),
    "15,45 1-3": ((15, 45), (1, 2, 3)),
    "30 23": ((30,), (23,)),
}
CHANGES = [
    pytest.param("America/Santiago", "2027-09-05", id="skips midnight"),
    pytest.param("America/Santiago", "2027-04-04", id="goes back from midnight"),
    pytest.param("America/Havana", "2027-11-07", id="repeats midnight"),
    pytest.param("America/Asuncion", "2023-10-01", id="skips the start of a month"),
    pytest.param("America/Nuuk", "2027-03-28", id="skips the end of a day"),
    pytest.param("Europe/Berlin", "2027-03-28", id="skips an hour"),
    pytest.param("Europe/Dublin", "2027-10-31", id="repeats an hour"),
    pytest.param("Australia/Lord_Howe", "2027-10-03", id="skips half an hour"),
    pytest.param("Australia/Lord_Howe", "2027-04-04", id="repeats half an hour"),
    pytest.param("Pacific/Chatham", "2027-09-26", id="skips from a quarter to"),
    pytest.param("Antarctica/Troll", "2027-10-31", id="repeats two hours"),
    pytest.param("Pacific/Apia", "2011-12-30", id="skips a day"),
]


def ticks_between(cron, start, end):
    ticks = []
    while (start := cron.next_after(start)) <= end:
        ticks.append(start)
    return ticks


def clock_readings(zone, start, end):
    """For each minute: the moment, the time on the wall, and the times newly reached or passed."""
    latest = start.astimezone(zone).replace(tzinfo=None)
    while (start := start + MINUTE) <= end:
        wall = start.astimezone(zone).replace(tzinfo=None)
        yield start, wall, [latest + MINUTE * (step + 1) for step in range((wall - latest) // MINUTE)]
        latest = max(latest, wall)


@pytest.mark.parametrize(("zone", "date"), CHANGES)
def test_ticks_are_those_of_someone_who_watches_the_clock(zone, date):
    day = datetime.fromisoformat(date).replace(tzinfo=UTC)
    start, end = day - timedelta(days=2), day + timedelta(days=2)
    readings = list(clock_readings(ZoneInfo(zone), start, end))
    assert len({moment.replace(tzinfo=None) - wall for moment, wall, _ in readings}) == 2
    for time, (minutes, hours) in TIMES.items():
        for weekday, weekdays in (("*", range(1, 8)), (day.isoweekday() % 7, [day.isoweekday()])):
            expected = [
                moment
                for moment, wall, reached in readings
                if any(
                    each.minute in minutes and each.hour in hours and each.isoweekday() in weekdays
                    for each in ([wall] if "*" in time else reached)
                )
            ]
            schedule = f"{time} * * {weekday}"
            assert ticks_between(Cron(schedule, zone), start, end) == expected, schedule


def test_a_day_that_has_no_midnight_still_has_its_ticks():
    start, end = (datetime(2027, 9, day, tzinfo=UTC) for day in (1, 8))
    ticks = ticks_between(Cron("*/30 1 * * 0", "America/Santiago"), start, end)
    local = [f"{tick.astimezone(ZoneInfo('America/Santiago')):%d %H:%M}" for tick in ticks]
    assert local == ["05 01:00", "05 01:30"]


def test_seconds_fire_in_both_passes_of_a_repeated_hour():
    start, end = (datetime(2027, 10, 31, hour, tzinfo=UTC) for hour in (0, 3))
    ticks = ticks_between(Cron("10,50 */59 2 * * *", "Europe/Berlin"), start, end)
    expected = [
        f"{hour}:{minute}:{second}" for hour in "01" for minute in ("00", "59") for second in (10, 50)
    ]
    assert [f"{tick:%H:%M:%S}"[1:] for tick in ticks] == expected


def test_a_schedule_that_matches_only_skipped_times_is_refused():
    with pytest.raises(ValueError, match="never fires"):
        Cron("*/30 2 * 3 0L", "Europe/Berlin")
