"""Tells by its name whether a header or a query parameter holds a credential, a cookie or a signature.

A sender may have credentials for a proxy in front, which the gateway knows nothing about. So this errs on the
side of caution.
"""

import re

ALWAYS_SECRET = ("authorization", "cookie", "proxy-authorization")

_ANYWHERE = re.compile(
    "authorization|cookie|credential|hmac|jwt|oidc|passw|secret|session|signature|token"
    "|(?:access|api|auth|functions|private|sas|subscription)key"
)
# These are also parts of harmless words, such as author and assignee.
_WORDS = frozenset({"auth", "pass", "pwd", "sig", "sign"})


def is_secret(name: str) -> bool:
    words = re.findall("[a-z0-9]+", name.lower())
    return words == ["key"] or not _WORDS.isdisjoint(words) or _ANYWHERE.search("".join(words)) is not None
