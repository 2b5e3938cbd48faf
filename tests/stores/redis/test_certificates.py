"""Redis behind a certificate with no Authority Key Identifier, which Python 3.13 refuses by default."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from gateway.edge.limits.shared_state_url import pool_for
from gateway.stores.redis.client import RedisClient
from gateway.stores.redis.config import RedisConfig, SentinelConfig, Tls
from tests.rigs.programs import free_port
from tests.rigs.stores import redis_server
from tests.support import needs


def write_certificates(folder):
    """Write ca.pem, and server.pem with a key and a certificate for 127.0.0.1."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.now(UTC)

    def issue(subject, its_key, extension):
        names = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("authority", subject))
        dates = now - timedelta(days=1), now + timedelta(days=1)
        builder = x509.CertificateBuilder(*names, its_key.public_key(), x509.random_serial_number(), *dates)
        certificate = builder.add_extension(extension, critical=True).sign(ca_key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "ca.pem").write_bytes(issue("authority", ca_key, x509.BasicConstraints(True, None)))
    (folder / "server.pem").write_bytes(private + issue("redis", key, address))


@pytest.fixture
def ca(tmp_path):
    write_certificates(tmp_path)
    return tmp_path / "ca.pem"


def reply_to(command, port):
    """Answer as a primary that is also its own Sentinel."""
    match command[:2]:
        case [b"PING"]:
            return b"+PONG\r\n"
        case [b"SENTINEL", b"MASTER"]:
            return b"*2\r\n+config-epoch\r\n+1\r\n"
        case [b"SENTINEL", _]:
            return b"*2\r\n+127.0.0.1\r\n+%d\r\n" % port
    return b"-ERR unknown command\r\n"


@asynccontextmanager
async def stand_in(ca):
    async def serve(reader, writer):
        with suppress(OSError):
            while count := await reader.readline():
                lines = [(await reader.readline()).strip() for _ in range(2 * int(count[1:]))]
                writer.write(reply_to(lines[1::2], port))
        writer.close()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ca.with_name("server.pem"))
    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as server:
        port = server.sockets[0].getsockname()[1]
        yield port


async def ping_as_the_store(port, ca, has_sentinels=False):
    sentinel = SentinelConfig("main") if has_sentinels else None
    config = RedisConfig((("127.0.0.1", port),), "s", tls=Tls(ca.read_text()), sentinel=sentinel)
    client = RedisClient(config, denied=())
    try:
        return await client.redis.ping()
    finally:
        await client.close()


async def ping_as_shared_state(port, ca, has_sentinels=False, options=""):
    url = f"rediss+sentinel://127.0.0.1:{port}/main" if has_sentinels else f"rediss://127.0.0.1:{port}"
    pool, primary = pool_for(f"{url}?ssl_ca_certs={ca}{options}")
    try:
        return await Redis(connection_pool=pool).ping()
    finally:
        await pool.aclose()
        await primary.close()


EACH_CLIENT = pytest.mark.parametrize("ping", [ping_as_the_store, ping_as_shared_state])


@EACH_CLIENT
@pytest.mark.parametrize("has_sentinels", [False, True])
async def test_the_certificate_is_accepted(ca, ping, has_sentinels):
    async with stand_in(ca) as port:
        assert await ping(port, ca, has_sentinels)


@EACH_CLIENT
async def test_it_is_refused_under_another_authority(ca, ping):
    async with stand_in(ca) as port:
        write_certificates(ca.parent)
        with pytest.raises(RedisError, match="CERTIFICATE_VERIFY_FAILED"):
            await ping(port, ca)


async def test_it_is_refused_if_the_url_asks_for_the_strict_checks(ca):
    async with stand_in(ca) as port:
        with pytest.raises(RedisError, match="Missing Authority Key Identifier"):
            await ping_as_shared_state(port, ca, options="&ssl_include_verify_flags=VERIFY_X509_STRICT")


@EACH_CLIENT
async def test_a_real_redis_with_that_certificate_is_reached(ca, ping, tmp_path):
    needs.program("redis-server")
    port, pem = free_port(), ca.with_name("server.pem")
    files = "--tls-cert-file", pem, "--tls-key-file", pem
    with redis_server(tmp_path, port, "--port", 0, "--tls-port", port, "--tls-auth-clients", "no", *files):
        assert await ping(port, ca)
