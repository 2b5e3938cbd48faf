"""The sink client against real sockets, with servers that behave awkwardly."""

import asyncio
import re
import socket
import ssl
from contextlib import AsyncExitStack
from ipaddress import ip_network

import pytest
import trustme

from gateway.bounds.budget import Account, Budget, Claim
from gateway.errors import Reason, Refusal
from gateway.events.event import Event
from gateway.http.sinks import connection
from gateway.http.sinks.client import SinkClient, SinkSettings
from gateway.http.sinks.networks import ALWAYS_DENIED, is_denied
from gateway.plan.model import Endpoint
from tests.rigs.programs import free_port, running
from tests.support import needs
from tests.support.sink import RecordingSink
from tests.support.wire import ATTRIBUTES

LARGE = b"x" * 30_000_000


def answer(status):
    return b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status


async def read_request(reader, with_body=True):
    head = await reader.readuntil(b"\r\n\r\n")
    length = int(re.search(rb"content-length: (\d+)", head)[1])
    return await reader.readexactly(length) if with_body else length


async def echo_status(reader, writer):
    while True:
        writer.write(answer(int(await read_request(reader))))


class Peer:
    """Each new connection gets the next behaviour, and the last one repeats."""

    def __init__(self, behaviours):
        self.behaviours, self.connections, self.tasks = behaviours, 0, []

    async def accept(self, reader, writer):
        behave = self.behaviours[min(self.connections, len(self.behaviours) - 1)]
        self.connections += 1
        self.tasks.append(asyncio.current_task())
        try:
            await behave(reader, writer)
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()


@pytest.fixture
async def listen():
    async with AsyncExitStack() as stack:

        async def start(*behaviours, host="127.0.0.1", port=0, tls=None):
            peer = Peer(behaviours)
            server = await asyncio.start_server(peer.accept, host, port, ssl=tls)
            stack.callback(server.close)
            stack.callback(lambda: [task.cancel() for task in peer.tasks])
            peer.port = server.sockets[0].getsockname()[1]
            peer.url = f"http://{f'[{host}]' if ':' in host else host}:{peer.port}"
            return peer

        yield start


def sink_at(url, ca_certs=None, producers=10_000, **settings):
    return SinkClient(SinkSettings(**settings), producers).sink(Endpoint(url, ca_certs))


async def send(sink, data=b"202"):
    try:
        return await sink.send(Event(ATTRIBUTES, data), {})
    except Refusal as refusal:
        return refusal.sink_status if refusal.reason is Reason.SINK_REFUSED else refusal.reason


def replying(text, then_close=False):
    async def behave(reader, writer):
        while await read_request(reader):
            writer.write(text)
            if then_close:
                return

    return behave


@pytest.mark.parametrize(
    ("text", "then_close", "result", "connections"),
    [
        (answer(200), False, 200, 1),
        (b"HTTP/1.1 204 No Content\r\n\r\n", False, 204, 1),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nT: 1\r\n\r\n", False, 200, 1),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + answer(201), False, 201, 1),
        (b"HTTP/1.0 200 OK\r\n\r\nuntil the end", True, 200, 2),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", False, 200, 2),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 99999999\r\n\r\n" + b"x" * 40_000_000, False, 200, 2),
        (answer(200) + answer(500), False, 200, 2),
        (answer(500) + answer(200), False, Reason.SINK_FAILED, 2),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000, False, Reason.SINK_FAILED, 2),
        (b"HTTP/1.1 200 OK\r\nContent-Le", True, Reason.SINK_FAILED, 2),
        (
            b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
            False,
            Reason.SINK_FAILED,
            2,
        ),
        (b"-ERR unknown command\r\n", False, Reason.SINK_FAILED, 2),
        (b"", True, Reason.SINK_UNREACHABLE, 2),
    ],
    ids=lambda value: repr(value[:60]) if isinstance(value, bytes) else "",
)
async def test_each_form_of_answer_and_whether_the_connection_is_kept(
    listen, text, then_close, result, connections
):
    peer = await listen(replying(text, then_close))
    sink = sink_at(peer.url)
    assert [await send(sink), await send(sink)] == [result] * 2
    assert peer.connections == connections


@pytest.mark.parametrize(
    ("then", "results", "connections"),
    [
        ([answer(500), answer(202)], [Reason.SINK_FAILED, 202], 1),
        ([answer(202) + answer(500), answer(201)], [202, 201], 2),
    ],
    ids=["another status", "one response too many"],
)
async def test_a_sinks_usual_response_hides_no_other(listen, then, results, connections):
    texts = iter([answer(202), answer(202), *then])

    async def in_turn(reader, writer):
        while True:
            await read_request(reader)
            writer.write(next(texts))

    peer = await listen(in_turn)
    sink = sink_at(peer.url)
    assert [await send(sink) for _ in range(4)] == [202, 202, *results]
    assert peer.connections == connections


async def test_a_connection_that_dies_as_it_is_reused_is_replaced_once(listen):
    async def close_on_the_second(reader, writer):
        await read_request(reader)
        writer.write(answer(200))
        await read_request(reader)

    peer = await listen(close_on_the_second, close_on_the_second, replying(b"", then_close=True))
    sink = sink_at(peer.url)
    assert [await send(sink) for _ in range(3)] == [200, 200, Reason.SINK_UNREACHABLE]
    assert peer.connections == 3


async def test_bytes_on_an_idle_connection_answer_no_request(listen):
    go_on, closed = asyncio.Event(), asyncio.Event()

    async def speak_unasked(reader, writer):
        await read_request(reader)
        writer.write(answer(200))
        await go_on.wait()
        writer.write(answer(200))
        try:
            await reader.read()
        finally:
            closed.set()

    sink = sink_at((await listen(speak_unasked, echo_status)).url)
    assert await send(sink) == 200
    go_on.set()
    await closed.wait()
    assert await send(sink, b"422") == 422


@pytest.mark.parametrize("cancelled", [True, False])
async def test_a_late_answer_never_reaches_the_next_request(listen, cancelled):
    arrived = asyncio.Event()

    async def one_behind(reader, writer):
        await read_request(reader)
        arrived.set()
        await read_request(reader)
        writer.write(answer(200))

    sink = sink_at((await listen(one_behind, echo_status)).url, timeout=30 if cancelled else 1, connections=1)
    first = asyncio.create_task(send(sink))
    await arrived.wait()
    if cancelled:
        first.cancel()
    else:
        assert await first is Reason.SINK_TIMEOUT
    assert await send(sink, b"422") == 422


async def test_a_dripping_answer_does_not_extend_the_deadline(listen):
    async def drip(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nX: ")
        while not writer.is_closing():
            writer.write(b"x")
            await asyncio.sleep(0.02)

    assert await send(sink_at((await listen(drip)).url, timeout=1)) is Reason.SINK_TIMEOUT


async def test_a_refusal_before_the_body_is_sent_counts(listen):
    async def refuse_early(reader, writer):
        await read_request(reader, with_body=False)
        writer.write(answer(413))
        await asyncio.Event().wait()

    sink = sink_at((await listen(refuse_early, echo_status)).url)
    assert [await send(sink, LARGE), await send(sink)] == [413, 202]


@pytest.mark.parametrize("reads_on", [True, False])
async def test_a_success_before_the_body_is_sent_counts_only_once_it_is(listen, reads_on):
    async def accept_early(reader, writer):
        length = await read_request(reader, with_body=False)
        writer.write(answer(200))
        await reader.readexactly(length if reads_on else 1000)

    result = await send(sink_at((await listen(accept_early)).url), LARGE)
    assert result in ([200] if reads_on else [Reason.SINK_FAILED, Reason.SINK_UNREACHABLE])


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("echoes", [False, True])
async def test_a_sink_that_answers_first_and_reads_slowly_gets_the_whole_event(listen, scheme, echoes):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    size, got = 9_000_000, asyncio.get_running_loop().create_future()

    async def answer_first(reader, writer):
        left = await read_request(reader, with_body=False)
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % (size * echoes))
        try:
            while left and (piece := await reader.read(50_000)):
                left -= len(piece)
                if echoes:
                    writer.write(piece)
                await asyncio.sleep(0.001)
        finally:
            got.set_result(size - left)

    peer = await listen(answer_first, tls=context if scheme == "https" else None)
    sink = sink_at(f"{scheme}://127.0.0.1:{peer.port}", authority.cert_pem.bytes().decode())
    assert (await send(sink, b"x" * size), await got) == (200, size)


async def test_many_requests_share_few_connections_and_each_gets_its_own_answer(listen):
    peer = await listen(echo_status)
    sink = sink_at(peer.url, connections=4)
    statuses = [205 + number % 90 for number in range(1000)]
    assert await asyncio.gather(*(send(sink, b"%d" % status) for status in statuses)) == statuses
    assert peer.connections == 4


async def test_the_queue_for_a_sink_is_bounded(listen):
    sink = sink_at((await listen(echo_status)).url, producers=8, connections=1)
    assert await asyncio.gather(*(send(sink) for _ in range(5))) == [202] * 3 + [Reason.OVERLOADED] * 2
    assert await send(sink) == 202


async def test_a_name_that_moves_is_followed_and_each_address_is_tried(listen, monkeypatch):
    old = await listen(replying(answer(200)))
    await listen(replying(answer(201)), host="127.0.0.2", port=old.port)
    addresses, clock = ["127.0.0.1"], connection.monotonic

    async def look_up(self, host, port, **_):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port)) for address in addresses]

    monkeypatch.setattr(type(asyncio.get_running_loop()), "getaddrinfo", look_up)
    sink = sink_at(f"http://sink.test:{old.port}")
    assert await send(sink) == 200
    addresses[:] = ["127.0.0.3", "127.0.0.2"]
    monkeypatch.setattr("gateway.http.sinks.pool.monotonic", lambda: clock() + connection.LIFETIME_SECONDS)
    assert [await send(sink), await send(sink)] == [200, 201]


async def test_ipv6(listen):
    # The mapped form takes an IPv6 socket and URL, and works where loopback has no ::1.
    peer = await listen(echo_status)
    assert await send(sink_at(f"http://[::ffff:127.0.0.1]:{peer.port}")) == 202


async def test_tls_is_verified():
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    pem = authority.cert_pem.bytes().decode()
    with RecordingSink(tls=context) as server:
        url = f"https://localhost:{server.server_port}"
        trusting = sink_at(url, pem)
        assert [await send(trusting, LARGE), await send(trusting)] == [202, 202]
        assert await send(sink_at(url)) is Reason.SINK_UNREACHABLE
        assert await send(sink_at(server.url, pem)) is Reason.SINK_UNREACHABLE
        assert [received.body for received in server.received] == [LARGE, b"202"]


async def test_caddy_as_the_sink(tmp_path):
    port = free_port()
    command = [
        needs.program("caddy"),
        "respond",
        "--listen",
        f"127.0.0.1:{port}",
        "--status",
        "201",
        "thanks",
    ]
    with running(command, port, tmp_path / "caddy.log", env={"HOME": str(tmp_path)}):
        sink = sink_at(f"http://127.0.0.1:{port}")
        assert await asyncio.gather(*(send(sink) for _ in range(50))) == [201] * 50


@pytest.mark.parametrize(
    ("address", "denied"),
    [
        ("169.254.169.254", True),
        ("::ffff:169.254.169.254", True),
        ("64:ff9b::a9fe:a9fe", True),
        ("fe80::1%eth0", True),
        ("fd00:ec2::254", True),
        ("10.0.0.1", False),
        ("127.0.0.1", False),
        ("2001:db8::1", False),
    ],
)
def test_the_networks_that_are_always_denied(address, denied):
    assert is_denied(address, ALWAYS_DENIED) is denied


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "::ffff:0.0.0.0"])
def test_denying_loopback_denies_its_other_spelling(address):
    assert is_denied(address, [ip_network("127.0.0.0/8"), ip_network("::1")])


async def test_a_large_response_is_not_read_and_does_not_time_out_while_it_waits_for_room(listen):
    body = b"x" * 3_000_000

    async def respond(reader, writer):
        await read_request(reader)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        await reader.read()

    budget, sink = Budget(1), sink_at((await listen(respond)).url)
    with Claim(Account(budget)) as other, Claim(Account(budget)) as room:
        await other.grow(2)
        exchange = asyncio.create_task(sink.exchange({}, b"", 1, len(body), room))
        assert not (await asyncio.wait([exchange], timeout=1.5))[0]
        other.release()
        response = await exchange
        assert (response.body == body, response.is_whole, room.size > len(body) / 2) == (True, True, True)
