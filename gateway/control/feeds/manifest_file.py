"""Reads one manifest file, and reports each problem with its line."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from gateway.control.feeds.invalid_object import InvalidObject, identify
from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from gateway.control.resources.model import Object
from gateway.control.resources.parsing.documents import Document, read_documents
from gateway.errors import ConfigError, quoted

MAX_FILE_BYTES = 16 * 1024 * 1024

# A document with one of these is a manifest, or a piece of one, even if it lacks apiVersion and kind.
_KEYS_OF_A_MANIFEST = {"metadata", "spec", "credentials", "stringData"}


@dataclass
class FileContents:
    objects: list[tuple[Object, str]] = field(default_factory=list)
    """The valid objects, each with its file and line."""
    invalid: list[InvalidObject] = field(default_factory=list)
    is_broken: bool = False
    """The file cannot be cut into manifests, so nothing in it is trusted."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    digest: bytes | None = None
    """Of the file's bytes, if they can be read. It recognises the file under a new name."""


def read_bytes(path: Path) -> bytes | OSError:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        return error


def validate_file(path: Path, text: bytes | OSError, may_be_gone: bool) -> FileContents:
    """Validate what `read_bytes` gave. With `may_be_gone`, a missing file is empty, and no problem."""
    # The name goes into statuses, which are JSON, and it may be in any encoding.
    name = os.fsencode(path).decode(errors="replace")
    if may_be_gone and isinstance(text, FileNotFoundError):
        # If this were an error, the passwords of a deleted file would stay in force.
        return FileContents(notes=[f"{name}: is gone, and so is all that it held"])
    if isinstance(text, OSError):
        return FileContents(is_broken=True, problems=[f"{name}: cannot be read: {text.strerror}"])
    return replace(_contents_of(name, text), digest=hashlib.sha256(text).digest())


def _contents_of(name: str, text: bytes) -> FileContents:
    try:
        if len(text) > MAX_FILE_BYTES:
            raise ConfigError(f"{name}: is over the limit of {MAX_FILE_BYTES} bytes; split it")
        documents = read_documents(name, text)
    except ConfigError as error:
        return FileContents(is_broken=True, problems=list(error.args))

    contents = FileContents()
    for document in documents:
        _add(document, contents)
    return FileContents(is_broken=True, problems=contents.problems) if contents.is_broken else contents


def _is_manifest(value: object) -> bool:
    keys = set(value) if isinstance(value, dict) else set()
    return {"apiVersion", "kind"} <= keys or not keys.isdisjoint(_KEYS_OF_A_MANIFEST)


def _add(document: Document, contents: FileContents) -> None:
    manifest = document.value
    if not _is_manifest(manifest):
        if contents.objects or contents.invalid:
            # After a stray `---`, the manifest above may be valid, but without its guards.
            problem = "is not a manifest; remove the --- above it, or move it to another file"
            contents.problems.append(f"{document.where()}: {problem}")
            contents.is_broken = True
        else:
            contents.notes.append(f"{document.where()}: skipped, as it is not a manifest")
        return
    try:
        found = parse(manifest)
    except InvalidManifest as error:
        contents.problems += (f"{document.where(fault.location)}: {fault}" for fault in error.faults)
        message = f"{document.where(error.faults[0].location)}: {error}"
        contents.invalid.append(identify(manifest, message if message.endswith("?") else f"{message}."))
        contents.is_broken |= manifest.keys().isdisjoint(("apiVersion", "kind"))
        return
    if found is None:
        kind = quoted(f"{manifest['apiVersion']} {manifest['kind']}")
        contents.notes.append(f"{document.where()}: skipped, as {kind} is not a kind that the gateway runs")
    else:
        contents.objects.append((found, document.where()))
