"""Keeps the record of reserved Kafka names in the data folder, so that it outlasts a restart of `serve`."""

from pathlib import Path

from gateway.errors import ConfigError
from gateway.feeds.replacing import replace_file
from gateway.resolver.reservations import Reservations
from gateway.telemetry.logs import log


class ReservedNamesFile:
    """Reads and writes the record. A failure is only logged, and the record then lives in memory alone."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "reserved-names.json"

    def read(self) -> Reservations | None:
        try:
            return Reservations.decode(self._path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ConfigError) as error:
            log.error("cannot read the reserved names", file=str(self._path), problem=str(error))
            return None

    def write(self, reservations: Reservations) -> None:
        try:
            replace_file(self._path, reservations.encode())
        except OSError as error:
            log.error("cannot save the reserved names", file=str(self._path), problem=str(error))
