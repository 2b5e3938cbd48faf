"""Keeps the reserved Kafka names and the triggers' owners in the data folder, to outlast a restart."""

from pathlib import Path

from gateway.control.resolver.names.holdings import Reservations
from gateway.errors import ConfigError
from gateway.stores.replacing import replace_file
from gateway.telemetry.logs import log


class ReservedNamesFile:
    """Reads and writes the record. If a write fails, the record lives in memory alone."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "reserved-names.json"
        self._stored = Reservations()

    def read(self, remembered: Reservations) -> Reservations:
        """Return the stored names with those remembered, or the latter with the problem."""
        try:
            self._stored = Reservations.decode(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            self._stored = Reservations()
        except (OSError, ConfigError) as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            return remembered.with_problem(f"{self._path}: {cause} Restore or delete it, and restart.")
        return self._stored.joined_with(remembered)

    def save(self, reservations: Reservations) -> None:
        if reservations != self._stored:
            try:
                replace_file(self._path, reservations.encode())
            except OSError as error:
                log.error("cannot save the reserved names", file=str(self._path), problem=str(error))
