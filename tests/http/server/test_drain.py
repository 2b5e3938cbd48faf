"""A drain waits for connections that have not yet sent a request."""

import asyncio
import socket
import ssl
from unittest.mock import Mock

import trustme

from gateway.http.server.bind import Bind
from gateway.http.server.certificate import Certificate
from gateway.http.server.clients import ClientResolver
from gateway.http.server.connection_table import ConnectionTable
from gateway.http.server.limits import Limits
from gateway.http.server.listener import Listener
from gateway.http.server.messages import Response
from gateway.telemetry.outputs import Telemetry
from gateway.telemetry.recorder import Recorder
from tests.support.in_process import until
from tests.support.wire import request


class PatientTable(ConnectionTable):
    def idle_before(self, moment):
        return []


def test_a_new_connection_counts_as_idle_a_second_later_than_a_used_one():
    table, new, used = ConnectionTable(2), Mock(), Mock()
    table.admit(new, 0)
    table.admit(used, 0)
    table.set_idle(used, 0)
    assert (table.idle_before(0.9), table.idle_before(1.1)) == ([used], [new, used])


async def test_a_connection_in_its_tls_handshake_is_served_before_the_drain_ends(tmp_path):
    authority, context, table = trustme.CA(), ssl.create_default_context(), PatientTable(1)
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "pem")

    async def accept(_request):
        return Response(202)

    def send(connection):
        with context.wrap_socket(connection, server_hostname="127.0.0.1") as secured:
            secured.sendall(request())
            return secured.recv(12)

    recorder = Recorder("", Telemetry())
    listener = Listener(
        accept, recorder, Limits(header_seconds=60), table, ClientResolver(), Certificate(pem, pem)
    )
    bound = await listener.open(Bind("127.0.0.1", 0))
    with socket.create_connection(("127.0.0.1", bound.port)) as connection:
        await until(table.__len__)
        draining = asyncio.create_task(listener.drain(60))
        assert not (await asyncio.wait([draining], timeout=0.2))[0]
        assert await asyncio.to_thread(send, connection) == b"HTTP/1.1 202"
    assert await draining == 0
