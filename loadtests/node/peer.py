"""The producer and the subscriber. This file runs in a pod, with only the standard library.

Each line on standard input is a request to make, once. Each answer and each delivery is a line on standard
output. The program ends with its input.
"""

import http.client
import json
import select
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

# As long as GitHub waits.
PATIENCE_SECONDS = 10
SLOW_SECONDS = 25
_output = threading.Lock()


def report(**fields: object) -> None:
    with _output:
        print(json.dumps(fields), flush=True)


def send(event: str, url: str, headers: dict[str, str], body: str) -> None:
    parts, started = urlsplit(url), time.monotonic()
    attributes = {"ce-specversion": "1.0", "ce-id": event, "ce-source": "/node-test", "ce-type": "test"}
    try:
        with closing(http.client.HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("POST", parts.path, body, attributes | headers)
            answer = str(connection.getresponse().status)
    except (OSError, http.client.HTTPException) as error:
        answer = type(error).__name__
    report(kind="answered", event=event, answer=answer, seconds=time.monotonic() - started)


class Subscriber(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        event = self.headers["ce-id"] or json.loads(body)["id"]
        # A connection becomes readable when the gateway hangs up, and a delivery that was cut does not count.
        if select.select([self.connection], [], [], SLOW_SECONDS if event.startswith("slow") else 0)[0]:
            return
        report(kind="delivered", event=event, identity=self.headers["ce-authid"])
        self.send_response(204)
        self.send_header("connection", "close")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    # A trigger that resumes opens dozens of connections at once.
    request_queue_size = 256


if __name__ == "__main__":
    threading.Thread(target=Server(("", 8888), Subscriber).serve_forever, daemon=True).start()
    for line in sys.stdin:
        threading.Thread(target=send, kwargs=json.loads(line), daemon=True).start()
