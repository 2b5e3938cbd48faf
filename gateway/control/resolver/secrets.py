"""Reads the value of a Secret's key, for a resource that needs it."""

from collections.abc import Callable
from typing import TypeVar

from gateway.control.resolver.catalog import Catalog
from gateway.control.resolver.status import Unresolved
from gateway.values.fields import SecretKey

T = TypeVar("T")


def read_secret(wanted: SecretKey, namespace: str, catalog: Catalog, convert: Callable[[bytes], T]) -> T:
    """Return the converted value. Raises Unresolved if it is missing, or if `convert` raises ValueError.

    That error's message completes the sentence "The key 'k' of Secret ns/name ...", and never holds the
    value.
    """
    where = f"Secret {namespace}/{wanted.name}"
    secret = catalog.secret(namespace, wanted.name)
    if secret is None:
        raise Unresolved("SecretNotFound", f"{where} is missing. Add it, with the key {wanted.key!r}.")
    stored = secret.value(wanted.key)
    if stored is None:
        raise Unresolved("SecretKeyNotFound", f"{where} has no key {wanted.key!r}. Add that key.")
    try:
        return convert(stored)
    except ValueError as error:
        raise Unresolved("UnusablePassword", f"The key {wanted.key!r} of {where} {error}.") from None
