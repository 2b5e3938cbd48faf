"""Checks that a JSONata expression parses, and loads the library only when there is one."""

_MOST_CHARACTERS = 32_768


def check_expression(text: str) -> None:
    """Raise ValueError, with a message that follows the field's name, unless the expression can be used."""
    from gateway.transform.parser import parse

    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"is longer than {_MOST_CHARACTERS:,} characters")
    parse(text)
