"""Makes the clients that the URL of `--shared-state` describes."""

import inspect
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.asyncio import BlockingConnectionPool, ConnectionPool, Redis, RedisCluster
from redis.asyncio.connection import SSLConnection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from gateway.errors import ConfigError
from gateway.stores.redis.failover.primary import Primary
from gateway.stores.redis.failover.sentinels import Sentinels
from gateway.values.text_settings import host_and_port
from gateway.values.tls import SKIPPED_CHECKS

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
        options: dict[str, Any] = {"max_connections": 32, **_options_in(url)}
        pool: Any = BlockingConnectionPool(**options)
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


def cluster_for(url: str, timeout: float) -> Any:
    """Return a client of the Cluster that has a node at this URL, or None for Sentinels or a Unix socket.

    The client connects on first use. It never retries, which could count events twice.
    """
    if urlsplit(url).scheme not in ("redis", "rediss"):
        return None
    options = {"host": "localhost", "port": 6379, **_options_in(url)}
    options |= {
        "ssl": options.get("connection_class") is SSLConnection,
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "retry": Retry(NoBackoff(), 0),
        # The URL's name stays in use, for when every node has a new address.
        "dynamic_startup_nodes": False,
    }
    # Some options are only for the client of a single server.
    known = inspect.signature(RedisCluster.__init__).parameters
    return RedisCluster(**{name: value for name, value in options.items() if name in known})


def _options_in(url: str) -> dict[str, Any]:
    """Return the settings of a connection to a plain URL."""
    options: dict[str, Any] = {"protocol": 2, **parse_url(url)}
    is_tls = options.get("connection_class") is SSLConnection
    if is_tls and SKIPPED_CHECKS not in options.get("ssl_include_verify_flags", ()):
        options.setdefault("ssl_exclude_verify_flags", []).append(SKIPPED_CHECKS)
    return options


def _split_off_sentinels(text: str) -> tuple[str, Sentinels]:
    """Return a plain URL with the primary's settings, and the Sentinels that know its address."""
    url = urlsplit(text)
    scheme = url.scheme.removesuffix(_SENTINEL_SUFFIX)
    login, at, hosts = url.netloc.rpartition("@")
    master_name, _, database = url.path.strip("/").partition("/")
    if not master_name or not (database or "0").isdecimal():
        raise ValueError(url.path)
    options = dict(parse_qsl(url.query.replace("+", "%2B")))
    sentinel_login: dict[str, Any] = {
        name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
    }
    clients = []
    for host, port in (host_and_port(each, _SENTINEL_PORT) for each in hosts.split(",")):
        # Only the options for TLS apply to the Sentinels too.
        tls = urlencode({name: value for name, value in options.items() if name.startswith("ssl_")})
        pool = ConnectionPool(host=host, port=port, **sentinel_login, **_options_in(f"{scheme}://?{tls}"))
        clients.append(Redis.from_pool(pool))
    # The host is a placeholder, since the Sentinels supply the address.
    primary_url = f"{scheme}://{login}{at}primary/{database}?{urlencode(options)}"
    return primary_url, Sentinels(clients, unquote(master_name))
