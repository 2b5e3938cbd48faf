"""Lists the manifest files, each with a stamp that changes when the file does."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_SUFFIXES = (".yaml", ".yml", ".json")


class Stamp(NamedTuple):
    inode: int
    size: int = -1
    modified: int = 0
    changed: int = 0


Listing = dict[Path, Stamp | None]
"""Files with their stamps. A file or folder that cannot be looked at has None."""


def list_files(paths: Iterable[Path]) -> Listing:
    seen: set[tuple[int, int]] = set()
    return {file: stamp for path in paths for file, stamp in _walk(path, seen, named=True)}


def _walk(path: Path, seen: set[tuple[int, int]], named: bool) -> Iterator[tuple[Path, Stamp | None]]:
    is_manifest = named or path.suffix.lower() in _SUFFIXES
    is_folder = False
    try:
        # This follows links, so Kubernetes' swap of `..data` shows as a new inode.
        status = path.stat()
        if (status.st_dev, status.st_ino) in seen:
            return
        if stat.S_ISDIR(status.st_mode):
            seen.add((status.st_dev, status.st_ino))
            is_folder = True
            # Hidden names are editors' copies, and the real folders behind a mounted volume.
            for name in sorted(name for name in os.listdir(path) if not name.startswith(".")):  # noqa: PTH208
                yield from _walk(path / name, seen, named=False)
        elif is_manifest and stat.S_ISREG(status.st_mode):
            seen.add((status.st_dev, status.st_ino))
            yield path, Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        elif named:
            # A pipe can be read only once, so its stamp never changes.
            yield path, Stamp(0)
    except FileNotFoundError:
        if named:
            yield path, None
    except OSError as error:
        # What may not be looked at may be a folder of manifests, whatever its name.
        if is_manifest or is_folder or isinstance(error, PermissionError):
            yield path, None
