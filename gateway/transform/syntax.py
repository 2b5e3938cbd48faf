"""Checks that a JSONata expression parses, and loads the library only when there is one."""

from functools import lru_cache

_MOST_CHARACTERS = 32_768


def check_expression(text: str) -> None:
    """Raise ValueError, with a message that follows the field's name, unless the expression can be used."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"is longer than {_MOST_CHARACTERS:,} characters")
    if problem := _problem_of(text):
        raise ValueError(problem)


# The controller reads every resource again on each change.
@lru_cache(maxsize=512)
def _problem_of(text: str) -> str | None:
    from gateway.transform.parser import parse

    try:
        parse(text)
    except ValueError as error:
        return str(error)
    return None
