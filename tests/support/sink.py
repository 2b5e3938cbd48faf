"""A sink on the standard library's server, which shares no code with the gateway."""

import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually
from tests.support.wire import parsed


@dataclass
class Received:
    target: str
    headers: dict
    body: bytes
    client_port: int = field(default=0, compare=False)

    @property
    def id(self):
        return self.headers.get("ce-id")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        if len(body) < length:
            self.close_connection = True
            return
        headers = {name.lower(): parsed(value.encode("latin-1")) for name, value in self.headers.items()}
        assert len(headers) == len(self.headers)
        received = Received(self.path, headers, body, self.client_address[1])
        self.server.received.append(received)
        self.server.gate.wait(60)
        answer = self.server.answer(received)
        status, headers, body = (answer, {}, b"") if isinstance(answer, int) else answer
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class RecordingSink(ThreadingHTTPServer):
    """`answer` gives a status, or a status, headers and a body. Answers wait while `gate` is clear."""

    request_queue_size = 1024

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.gate = threading.Event()
        self.reset()

    def reset(self):
        self.received = []
        self.answer = lambda _received: 202
        self.gate.set()

    @property
    def only(self):
        (received,) = self.received
        return received

    @property
    def ids(self):
        return [received.id for received in self.received]

    def at(self, target):
        return [received for received in self.received if received.target == target]

    def wait_for(self, count):
        eventually(lambda: len(self.received) >= count)

    def handle_error(self, *_):
        pass  # The gateway may reset a connection.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()
