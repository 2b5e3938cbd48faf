"""Reads a request's body within the size limit and the instance's memory budget."""

import zlib
from collections.abc import Awaitable, Callable, Iterator
from weakref import WeakValueDictionary

from sanic.exceptions import BadRequest

from gateway.bounds.budget import Account, Budget, Claim
from gateway.bounds.turns import TurnQuota
from gateway.errors import Reason, Refusal, quoted
from gateway.http.server.http1.unverified import UnverifiedBodies, is_small, no_room
from gateway.http.server.limits import Limits
from gateway.http.server.messages import Request
from gateway.values.quantities import KIB

_STEP_BYTES = 256 * KIB
_MAX_GZIP_MEMBERS = 1024
_CHUNKS_PER_TURN = 256


class BodyReader:
    """Reads request bodies, and charges each to its source's account until `release`."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._steps: WeakValueDictionary[Account, TurnQuota] = WeakValueDictionary()
        for_small_unverified = limits.held_bytes // 16
        self._small_unverified = Budget(for_small_unverified)
        self._budget = Budget(limits.held_bytes - for_small_unverified)
        self._unverified = UnverifiedBodies(self._small_unverified, self._budget)
        self._least_charge = 0

    def held_bytes(self) -> int:
        return self._budget.used + self._small_unverified.used

    def divide_among(self, sources: int, signed: int) -> None:
        """Give each source a share, and each of the `signed` ones another for its unverified bodies."""
        self._budget.divide_among(sources + signed)
        # A request that waits for its sink holds a connection, so several sources share those out as well.
        self._least_charge = self._limits.held_bytes // self._limits.connections if sources > 1 else 0

    async def read(self, request: Request, source: str, may_be_large: bool, verified: bool = True) -> bytes:
        """Return the body, inflated. Raises Refusal.

        A body that is not `verified` may come from anyone, so until it is whole it takes no room from the
        others. It is kept, and reading it again returns it. Any other is refused at once if there is no room.
        """
        if request.body is not None:
            return request.body
        limit = self._limits.large_body_bytes if may_be_large else self._limits.body_bytes
        length, buffer = request.length, request.stream.recv_buffer
        if length is not None and length > limit:
            raise _too_large(limit)
        if len(buffer) == length and "content-encoding" not in request.headers:
            # The usual body is plain, and has arrived with its head.
            request.claim = claim = Claim(self._budget.account_of(source))
            if not claim.try_to_grow(length if length > self._least_charge else self._least_charge):
                raise no_room()
            body = bytes(buffer)
            buffer.clear()
            request.stream.request_bytes_left = 0
        elif verified:
            body = await self._read_verified(request, source, limit)
        else:
            body = await self._read_unverified(request, source, limit)
        if not verified:
            request.body = body
        return body

    def release(self, request: Request) -> None:
        """Give back the room of a request's body. Call this even if reading it failed."""
        request.body = None
        if request.claim:
            request.claim.release()

    async def _read_verified(self, request: Request, source: str, limit: int) -> bytes:
        request.claim = claim = Claim(self._budget.account_of(source))
        # A large body starts only if it would fit now. Otherwise new bodies would take each byte that is
        # freed, and none of them would finish. But announcing bytes is free, so only those that arrive count.
        if (request.length or 0) > _STEP_BYTES:
            await _grow_at_once(request, request.length or 0)
            claim.release()
        body = await self._receive(request, limit, _grow_at_once)
        await _grow_at_once(request, max(self._least_charge - claim.size, 0))
        return body

    async def _read_unverified(self, request: Request, source: str, limit: int) -> bytes:
        request.claim = claim = self._unverified.begin(request, source)
        try:
            body = await self._receive(request, limit, self._unverified.grow)
        finally:
            self._unverified.end(request)
        if is_small(request):
            # It is verified or refused before any other request runs.
            claim.release()
            request.claim = claim = Claim(self._budget.account_of(source))
        await _grow_at_once(request, max(len(body), self._least_charge, claim.size) - claim.size)
        return body

    async def _receive(
        self, request: Request, limit: int, grow: Callable[[Request, int], Awaitable[None]]
    ) -> bytes:
        """Read the body, and `grow` the request's claim as its bytes arrive."""
        claim = request.claim
        assert claim
        inflater = _inflater_for(request) if "content-encoding" in request.headers else None
        if request.length == 0:
            return b""
        read = request.stream.read_chunk if request.length is None else request.stream.read
        body = bytearray()
        received = 0
        chunks = 0
        next_pause = _STEP_BYTES
        try:
            while chunk := await read():
                received += len(chunk)
                if inflater is None and received == request.length == len(chunk):
                    await grow(request, received)
                    return chunk  # type: ignore[no-any-return]
                for piece in inflater.inflate(chunk) if inflater else (chunk,):
                    size = max(received, len(body) + len(piece))
                    if size > limit:
                        raise _too_large(limit)
                    await grow(request, size - claim.size)
                    body += piece
                    chunks += 1
                    # Buffered input never suspends, so a bomb or a run of tiny chunks would hold the loop.
                    if len(body) >= next_pause or chunks % _CHUNKS_PER_TURN == 0:
                        next_pause = len(body) + _STEP_BYTES
                        await self._steps.setdefault(claim.account, TurnQuota(1)).wait()
        except BadRequest:
            detail = "The chunked body is malformed, or has trailers. Send plain chunks, or Content-Length."
            raise Refusal(Reason.MALFORMED_REQUEST, detail) from None
        if inflater and received:
            inflater.finish()
        return bytes(body)


async def _grow_at_once(request: Request, size: int) -> None:
    if not (request.claim and request.claim.try_to_grow(size)):
        raise no_room()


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
