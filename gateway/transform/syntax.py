"""Checks that a JSONata expression parses."""


def check_expression(text: str) -> None:
    """Raise ValueError, with a message that follows the field's name, unless the expression can be used."""
    # Imported here, so that only a gateway with a transformation loads the library.
    import jsonata

    try:
        jsonata.Jsonata(text)
    except jsonata.JException as error:
        raise ValueError(f"does not parse: {error}") from None
