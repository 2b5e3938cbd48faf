"""Makes the connection pool that the URL of `--shared-state` describes."""

from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.asyncio import BlockingConnectionPool, ConnectionPool, Redis
from redis.exceptions import RedisError

from gateway.errors import ConfigError
from gateway.redis_failover.primary import Primary
from gateway.redis_failover.sentinels import Sentinels
from gateway.values.text_settings import host_and_port

_SENTINEL_SUFFIX = "+sentinel"
_SENTINEL_PORT = 26379


def pool_for(url: str) -> tuple[Any, Primary]:
    """Return a pool that connects on first use, and the primary that it follows. Raises ConfigError."""
    try:
        sentinels = None
        parts = urlsplit(url)
        # A part of the password would otherwise be taken for the host, and be logged as that.
        if parts.scheme != "unix" and "@" in parts.path + parts.fragment:
            raise ValueError("a password has a / or a # in it")
        if parts.scheme.endswith(_SENTINEL_SUFFIX):
            url, sentinels = _split_off_sentinels(url)
        pool: Any = BlockingConnectionPool.from_url(url, max_connections=32, protocol=2)
        # Only a connection notices an unknown option. Making one does no I/O.
        pool.make_connection()
    except (ValueError, TypeError, RedisError):
        raise ConfigError(
            "--shared-state needs a URL such as redis://HOST:6379/0 or "
            "redis+sentinel://HOST1:26379,HOST2:26379/MASTER/0. For TLS, write rediss in place of redis. "
            "Percent-encode / ? # and & in a password, and check the names of any options."
        ) from None
    primary = Primary(sentinels)
    # A Unix socket has no failover.
    if "path" not in pool.connection_kwargs:
        primary.take_charge_of(pool)
    return pool, primary


def _split_off_sentinels(text: str) -> tuple[str, Sentinels]:
    """Return a plain URL with the primary's settings, and the Sentinels that know its address."""
    url = urlsplit(text)
    scheme = url.scheme.removesuffix(_SENTINEL_SUFFIX)
    login, at, hosts = url.netloc.rpartition("@")
    master_name, _, database = url.path.strip("/").partition("/")
    if not master_name or not (database or "0").isdecimal():
        raise ValueError(url.path)
    options = dict(parse_qsl(url.query.replace("+", "%2B")))
    sentinel_login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    clients = []
    for host, port in (host_and_port(each, _SENTINEL_PORT) for each in hosts.split(",")):
        # Only the options for TLS apply to the Sentinels too.
        tls = urlencode({name: value for name, value in options.items() if name.startswith("ssl_")})
        pool = ConnectionPool.from_url(
            f"{scheme}://?{tls}", host=host, port=port, protocol=2, **sentinel_login
        )
        clients.append(Redis.from_pool(pool))
    # The host is a placeholder, since the Sentinels supply the address.
    primary_url = f"{scheme}://{login}{at}primary/{database}?{urlencode(options)}"
    return primary_url, Sentinels(clients, unquote(master_name))
