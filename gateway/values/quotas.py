"""Parses a quota that is written as text, such as 100000/day."""

from functools import lru_cache

_MONTHS_IN = {"month": 1, "year": 12}


@lru_cache(maxsize=1024)
def parse_quota(text: str) -> tuple[int, int, int]:
    """Return the number of events, and the period in seconds and in calendar months. Raises ValueError.

    The months are 0 for a period of fixed length. Otherwise the seconds are only an approximation.
    """
    # Imported here, so that a gateway with no quota does not load it.
    import limits

    try:
        (item,) = limits.parse_many(text)
        if 0 < item.amount < 10**15 and item.get_expiry() <= 366 * 86400:
            months = item.multiples * _MONTHS_IN.get(item.GRANULARITY.name, 0)
            return item.amount, item.get_expiry(), months
    except ValueError:
        pass
    raise ValueError("must be a number of events in a period, such as 100000/day or 500/10 minutes")
