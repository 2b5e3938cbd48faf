"""Reads sizes, times, counts, switches and quotas. Each function raises ValueError for invalid text."""

import math
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache

KIB = 1024
MIB = 1024 * KIB
FORMS_OF_A_MOMENT = "a time with a zone, such as 2031-02-03T04:05:06Z, or an age, such as 2h or '2h ago'"

_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5, "e": 6}
_SIZE = re.compile(
    r"\+?(\d{1,19}\.?\d{0,19}|\.\d{1,19})(?:e([-+]?\d{1,2})| ?(?:([kmgtpe])(i?))?b?)", re.ASCII
)

_GO_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_GO_PART = r"(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)"

_MONTHS_IN = {"month": 1, "year": 12}

_YEAR = 365.2425 * 86400
# As in Knative, a year and a month have their mean lengths.
_ISO_UNITS = (_YEAR, _YEAR / 12, 7 * 86400, 86400, 3600, 60, 1)
_ISO_DURATION = re.compile(
    r"\+?P(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace("#", r"(\d{1,12}(?:[.,]\d+)?)"),
    re.ASCII | re.IGNORECASE,
)


def size(text: str) -> int:
    """Read bytes from a Kubernetes quantity such as 1.5Gi or 2e9, or from a form such as 10MiB or 10 mb."""
    match = _SIZE.fullmatch(text.lower())
    if match:
        number, exponent, prefix, is_binary = match.groups("")
        unit: int = (1024 if is_binary else 1000) ** _POWERS[prefix]
        amount = math.ceil(Decimal(number).scaleb(int(exponent or 0)) * unit)
        if 0 < amount < 2**63:
            return amount
    raise ValueError("is not a size, such as 10MiB, 1.5Gi or 4096")


def seconds(text: str) -> float:
    """Read seconds from ISO 8601 such as PT0.5S, from Go's form such as 1m30s, or from a bare number."""
    with_unit = f"{text}s" if text[-1:].isdigit() else text
    if re.fullmatch(f"(?:{_GO_PART})+", with_unit, re.ASCII):
        return sum(float(number) * _GO_UNITS[unit] for number, unit in re.findall(_GO_PART, with_unit))
    if text == "P0":
        return 0.0
    if (match := _ISO_DURATION.fullmatch(text)) and any(match.groups()):
        parts = zip(match.groups("0"), _ISO_UNITS, strict=True)
        return sum(float(number.replace(",", ".")) * unit for number, unit in parts)
    raise ValueError("is not a time, such as PT0.5S, 30s or 500ms")


def positive_seconds(text: str) -> float:
    if not (value := seconds(text)):
        raise ValueError("must be a time above zero")
    return value


def moment(text: str, now: float) -> float:
    """Read Unix seconds from a time with a zone, or from an age, which counts back from `now`."""
    age = text.strip().removesuffix(" ago").rstrip()
    # A number with no unit may be meant as a date, a year or Unix seconds.
    if age[-1:].isalpha():
        with suppress(ValueError):
            return now - seconds(age)
    with suppress(ValueError):
        if (written := datetime.fromisoformat(text.strip())).tzinfo:
            return written.timestamp()
    raise ValueError(f"is not {FORMS_OF_A_MOMENT}. An age's units are s, m, h and d")


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ValueError("is not a whole number")
    return int(text)


def switch(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0", "t", "f"):
        raise ValueError("must be true or false")
    return text.lower() in ("true", "1", "t")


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
