"""Reading a request's body within the size limit and the instance's memory budget."""

import zlib
from collections.abc import Iterator
from weakref import WeakValueDictionary

from sanic.exceptions import BadRequest

from gateway.errors import Reason, Refusal, quoted
from gateway.server.admission.budget import Budget
from gateway.server.admission.pacer import LoopPacer
from gateway.server.http1.unverified import UnverifiedBodies, no_room
from gateway.server.limits import KIB, Limits
from gateway.server.messages import Request

_STEP_BYTES = 256 * KIB
_MAX_GZIP_MEMBERS = 1024
_CHUNKS_PER_TURN = 256


class BodyReader:
    """Reads request bodies, and charges their bytes to a budget until they are released.

    Each body is charged to an owner, usually its source, so that one source cannot take all the memory.
    A signed body has no owner until it is verified, and `unverified` holds it meanwhile.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._steps: WeakValueDictionary[str | None, LoopPacer] = WeakValueDictionary()
        self.budget = Budget(limits.held_bytes, smallest_share=limits.large_body_bytes)
        self.unverified = UnverifiedBodies(self.budget, limits.large_body_bytes)

    def take_arrived(self, request: Request, owner: str) -> bytes | None:
        """Return a plain body that is all there, as `read` would. For any other, return None."""
        stream, length = request.stream, request.length
        buffer = stream.recv_buffer
        if len(buffer) != length or length > self._limits.body_bytes or "content-encoding" in request.headers:
            return None
        if not self.budget.take(owner, length):
            raise no_room()
        request.held_bytes = length
        body = bytes(buffer)
        buffer.clear()
        stream.request_bytes_left = 0
        return body

    async def read(self, request: Request, owner: str | None, may_be_large: bool) -> bytes:
        """Return the body, inflated. It is charged to the owner until `release`, even if this raises.

        With no owner it is charged to `unverified`, and has to be released there.
        """
        inflater = _inflater_for(request) if "content-encoding" in request.headers else None
        if request.length == 0:
            return b""
        limit = self._limits.large_body_bytes if may_be_large else self._limits.body_bytes
        # Bytes are counted as they arrive, since announcing them costs a client nothing.
        if (request.length or 0) > limit:
            raise _too_large(limit)
        # A large body starts only if it would fit now. Otherwise new bodies would take each byte that is
        # freed, and none of them would finish.
        is_large = (request.length or 0) > _STEP_BYTES
        if is_large and owner is not None and self.budget.room_for(owner) < (request.length or 0):
            raise no_room()
        read = request.stream.read_chunk if request.length is None else request.stream.read
        body = bytearray()
        received = 0
        chunks = 0
        next_pause = _STEP_BYTES
        try:
            while chunk := await read():
                received += len(chunk)
                if inflater is None and received == request.length == len(chunk):
                    if owner is None:
                        await self.unverified.hold(request, received)
                    else:
                        self._hold(request, owner, received)
                    return chunk  # type: ignore[no-any-return]
                for piece in inflater.inflate(chunk) if inflater else (chunk,):
                    size = max(received, len(body) + len(piece))
                    if size > limit:
                        raise _too_large(limit)
                    if owner is None:
                        await self.unverified.hold(request, size)
                    else:
                        self._hold(request, owner, size)
                    body += piece
                    chunks += 1
                    # Buffered input never suspends, so a bomb or a run of tiny chunks would hold the loop.
                    if len(body) >= next_pause or chunks % _CHUNKS_PER_TURN == 0:
                        next_pause = len(body) + _STEP_BYTES
                        await self._steps.setdefault(owner, LoopPacer(1)).wait()
        except BadRequest:
            detail = "The chunked body is malformed, or has trailers. Send plain chunks, or Content-Length."
            raise Refusal(Reason.MALFORMED_REQUEST, detail) from None
        if inflater and received:
            inflater.finish()
        return bytes(body)

    def release(self, request: Request, owner: str) -> None:
        self.budget.give_back(owner, request.held_bytes)
        request.held_bytes = 0

    def _hold(self, request: Request, owner: str, size: int) -> None:
        """Raise this request's charge to `size` bytes. Raises Refusal if that does not fit."""
        if not self.budget.take(owner, size - request.held_bytes):
            raise no_room()
        request.held_bytes = size


def has_arrived(request: Request) -> bool:
    """Whether the whole body is in the connection's buffer, so that reading it does not wait."""
    return request.length is not None and len(request.stream.recv_buffer) >= request.length


class _Inflater:
    """Inflates gzip in pieces of bounded size, so that a small body cannot suddenly fill the memory."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(wbits=31)
        self._members = 1

    def inflate(self, chunk: bytes) -> Iterator[bytes]:
        while True:
            if self._member.eof:
                self._member = zlib.decompressobj(wbits=31)
                self._members += 1
                if self._members > _MAX_GZIP_MEMBERS:
                    raise _bad_gzip(f"has over {_MAX_GZIP_MEMBERS} members")
            try:
                piece = self._member.decompress(chunk, _STEP_BYTES)
            except zlib.error:
                raise _bad_gzip("is damaged, or is not gzip") from None
            yield piece
            chunk = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
            if not chunk and (self._member.eof or len(piece) < _STEP_BYTES):
                return

    def finish(self) -> None:
        if not self._member.eof:
            raise _bad_gzip("ends too early")


def _inflater_for(request: Request) -> _Inflater | None:
    coding = request.headers["content-encoding"].lower()
    if coding in ("gzip", "x-gzip"):
        return _Inflater()
    if coding in ("identity", ""):
        return None
    detail = f"The content coding {quoted(coding)} is not supported. Use gzip, or none."
    raise Refusal(Reason.UNSUPPORTED_FORMAT, detail)


def _too_large(limit: int) -> Refusal:
    detail = f"The body is over the limit of {limit} bytes, counted after inflating. Send less."
    return Refusal(Reason.BODY_TOO_LARGE, detail)


def _bad_gzip(fault: str) -> Refusal:
    return Refusal(Reason.MALFORMED_REQUEST, f"Content-Encoding says gzip, but the body {fault}.")
