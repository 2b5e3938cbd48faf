"""What all of the gateway's TLS clients have in common: their checks, and the authorities they accept."""

import ssl
from functools import lru_cache

SKIPPED_CHECKS = ssl.VERIFY_X509_STRICT
"""The verify flags to turn off. The chain, the dates and the name are still checked.

Python 3.13 turns the strict checks on. They refuse, among others, a certificate with no Authority Key
Identifier, as some managed services have, so one CA would work or fail by the version of Python.
"""


@lru_cache(maxsize=1024)
def is_pem(text: str) -> bool:
    """Whether the text holds certificates that TLS can trust."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, TypeError, ValueError):
        return False
    return True
