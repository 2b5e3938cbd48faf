"""Cron schedules as Knative reads them, computed with cronsim."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import islice, takewhile
from zoneinfo import ZoneInfo, available_timezones

_time_zones = cache(available_timezones)
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
_MINUTE = timedelta(minutes=1)
_YEARS_TO_SEARCH = 50
_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class Cron:
    """A schedule of five fields, with optional seconds before them.

    cronsim only lists the minutes on the wall clock that match, since with a time zone it loses ticks around
    some changes of the clocks. The zone and the seconds are applied here.
    """

    def __init__(self, schedule: str, timezone: str | None) -> None:
        """Parse the schedule. Raises ValueError if it or the time zone is invalid, or it never fires."""
        # Imported here, so that a gateway with no schedule does not load it.
        from cronsim import CronSim, CronSimError

        if prefix := re.match(r"\s*(?:CRON_)?TZ=(\S+)", schedule):
            timezone, schedule = prefix[1], schedule[prefix.end() :]
        if timezone and timezone not in _time_zones():
            raise ValueError("has an unknown time zone; use a name such as Europe/Berlin")
        self._zone = ZoneInfo(timezone) if timezone else UTC
        fields = _NAMED.get(schedule.strip(), schedule).replace("?", "*").split()
        try:
            second, minute, hour, day, month, weekday = fields if len(fields) == 6 else ("0", *fields)
            self._seconds = sorted(CronSim(f"{second} * * * * *", _LONG_AGO).seconds)
            day = _with_explicit_ranges(day, first=1, last=31)
            weekday = _with_explicit_ranges(weekday, first=0, last=6)
            self._minutes_after = partial(CronSim, f"{minute} {hour} {day} {month} {weekday}")
            self._is_fixed_time = not minute.startswith("*") and not hour.startswith("*")
            self.next_after(_LONG_AGO)
        except (CronSimError, ValueError):
            raise ValueError(
                "has a cron schedule that is not valid, or never fires; write one such as '*/5 * * * *'"
            ) from None

    def next_after(self, moment: datetime) -> datetime:
        """Return the first tick after this moment, in UTC. Raises ValueError if there is none."""
        # The minute that has begun may still have a tick to come. So may earlier ones, if the clocks are
        # about to go back and show them again.
        local = (moment - _MINUTE).astimezone(self._zone)
        start = local.replace(tzinfo=None) - (local.replace(fold=1).astimezone(UTC) - local.astimezone(UTC))
        last_year = start.year + _YEARS_TO_SEARCH
        ticks: list[datetime] = []
        for wall in takewhile(lambda wall: wall.year <= last_year, self._minutes_after(start)):
            minutes = self._moments_to_fire(wall)
            for minute in minutes:
                of_minute = (minute + timedelta(seconds=second) for second in self._seconds)
                ticks += islice((tick for tick in of_minute if tick > moment), 1)
            # No later time on the wall is shown before this one first is.
            if ticks and minutes and min(ticks) < minutes[0] + _MINUTE:
                break
        if not ticks:
            raise ValueError("the schedule never fires again")
        return min(ticks)

    def _moments_to_fire(self, wall: datetime) -> list[datetime]:
        """Return when a matching minute fires, which is each time that the clocks show it.

        But a fixed time fires exactly once: when it is first shown, or as soon as it has been skipped.
        """
        if not self._is_fixed_time:
            return self._moments_showing(wall)
        while not (moments := self._moments_showing(wall)):
            wall += _MINUTE
        return moments[:1]

    def _moments_showing(self, wall: datetime) -> list[datetime]:
        """Return when the zone's clocks show this time: once, twice or never."""
        first, second = (wall.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        # For a time that is skipped, the two readings come in reverse order.
        return sorted({first, second}) if first <= second else []


def _with_explicit_ranges(days: str, first: int, last: int) -> str:
    """Write out the range of each step in a field of days.

    In Knative, `1/2` ends on Saturday, where cronsim would count on to 7, a second Sunday. And `*/2`
    restricts its field, so that a day may match either that field or the other field of days.
    """
    terms = []
    for term in days.split(","):
        start, slash, step = term.partition("/")
        if slash and start == "*" and step != "1":
            term = f"{first}-{last}/{step}"
        elif slash and start.isalnum() and start.upper() not in ("L", "LW", str(last + 1)):
            term = f"{start}-{last}/{step}"
        terms.append(term)
    return ",".join(terms)
