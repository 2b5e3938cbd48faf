"""Keeps the holders of routes and streams in the data folder, so that they outlast a restart of `serve`."""

from contextlib import suppress
from pathlib import Path

import msgspec

from gateway.control.resolver.holders import Holders
from gateway.stores.replacing import replace_file
from gateway.telemetry.logs import log


class HoldersFile:
    """Reads and writes the record. A failure is only logged, and the next start then has no record.

    An outdated record could give a route back to a source that has since lost it, so none is believed.
    """

    def __init__(self, data_dir: Path) -> None:
        # Hidden, so that it is not read as a manifest if the data folder is among the manifests.
        self._path = data_dir / ".holders.json"
        self._saved: Holders | None = None

    def read(self) -> Holders | None:
        """Return the record, unless it cannot be written: it may then have missed a change."""
        try:
            holders = msgspec.json.decode(self._path.read_bytes(), type=Holders)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            log.warning("cannot read who holds each route", file=str(self._path), problem=str(error))
            return None
        self.write(holders)
        return self._saved

    def write(self, holders: Holders) -> None:
        if holders == self._saved:
            return
        try:
            replace_file(self._path, msgspec.json.encode(holders))
            self._saved = holders
        except OSError as error:
            log.warning("cannot save who holds each route", file=str(self._path), problem=str(error))
            self._saved = None
            with suppress(OSError):
                self._path.unlink()
