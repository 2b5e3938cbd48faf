"""An OpenID issuer on loopback."""

import json
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

_NEW_KEY = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class Issuer(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.keys: dict[str, tuple[str, Any]] = {}
        self.published: list[dict[str, Any]] = []
        self.requests: list[str] = []
        self.is_up = True
        self.add_key("first")

    def add_key(self, name: str, algorithm: str = "RS256", publish: bool = True) -> None:
        key = _NEW_KEY[algorithm]()
        self.keys[name] = algorithm, key
        if publish:
            self.published.append(
                jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), True) | {"kid": name}
            )

    def claims(self, **changes: Any) -> dict[str, Any]:
        claims = {"iss": self.url, "aud": "events", "exp": int(time.time()) + 3600, "repository": "acme/shop"}
        return {name: value for name, value in (claims | changes).items() if value is not None}

    def token(self, key: str = "first", kid: str | None = None, **changes: Any) -> str:
        algorithm, private = self.keys[key]
        return jwt.encode(self.claims(**changes), private, algorithm, {"kid": kid or key})


class _Handler(BaseHTTPRequestHandler):
    server: Issuer

    def do_GET(self) -> None:
        issuer = self.server
        issuer.requests.append(self.path)
        document = (
            {"keys": issuer.published}
            if self.path == "/keys"
            else {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"}
        )
        self.send_response(200 if issuer.is_up else 500)
        body = json.dumps(document).encode()
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def running_issuer(tls: ssl.SSLContext | None = None) -> Iterator[Issuer]:
    with Issuer(tls) as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield issuer
        finally:
            issuer.shutdown()
