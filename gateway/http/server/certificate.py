"""The public port's certificate, reloaded when its files change."""

import asyncio
import ssl
from collections.abc import Callable
from pathlib import Path

from gateway.errors import ConfigError
from gateway.telemetry.logs import log

_POLL_SECONDS = 0.5


class Certificate:
    def __init__(self, cert_file: Path, key_file: Path) -> None:
        self.problem: str | None = None
        """Why the latest files cannot be loaded."""
        self._files = (cert_file, key_file)
        self._seen = self._contents()
        self.context = self._load()

    async def follow(self, set_stale: Callable[[bool], None]) -> None:
        """Poll the files and reload them. If they cannot be loaded, the last certificate stays in use."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            contents = self._contents()
            if contents == self._seen:
                continue
            self._seen = contents
            try:
                self.context = self._load()
            except ConfigError as error:
                log.error("keeping the last certificate", problem=str(error))
                self.problem = str(error)
            else:
                log.info("certificate reloaded")
                self.problem = None
            set_stale(self.problem is not None)

    def _contents(self) -> list[bytes] | None:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.set_alpn_protocols(["http/1.1"])
        try:
            # With no password given, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(*self._files, password="")
        except OSError as error:
            cert_file, key_file = self._files
            raise ConfigError(
                f"Cannot use {cert_file} and {key_file} as a PEM certificate and its unencrypted key: "
                f"{error.strerror}."
            ) from None
        return context
