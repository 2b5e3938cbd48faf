"""What all of the gateway's TLS clients have in common."""

import ssl

SKIPPED_CHECKS = ssl.VERIFY_X509_STRICT
"""The verify flags to turn off. The chain, the dates and the name are still checked.

Python 3.13 turns the strict checks on. They refuse, among others, a certificate with no Authority Key
Identifier, as some managed services have, so one CA would work or fail by the version of Python.
"""
