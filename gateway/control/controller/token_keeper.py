"""Requests and renews the senders' tokens, in tasks of their own so that they never delay a Plan."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from weakref import WeakValueDictionary

from gateway.control.controller.metrics import ControllerMetrics
from gateway.control.controller.token_issuer import TokenNotAllowed
from gateway.control.controller.token_ledger import TokenLedger
from gateway.control.resolver.status import IDENTITY_CREATED, Problem, Unresolved
from gateway.control.resolver.tokens import SenderIdentity, Tokens, TokenState, WantedTokens
from gateway.plan.model import Plan, SinkLogin
from gateway.telemetry.logs import LogThrottle, log

Issue = Callable[[SenderIdentity, str], Awaitable[SinkLogin]]

_TICK_SECONDS = 1
_SENDERS_AT_ONCE = 16
# So that a namespace with many senders, or with a slow admission webhook, leaves room for the others.
_SENDERS_AT_ONCE_IN_A_NAMESPACE = 4


class TokenKeeper:
    """Requests each token that is missing or due for renewal, while this replica is the leader.

    Each pass of the reconciler reads `tokens`, resolves, and gives the result to `want`. Neither waits. `run`
    asks for another pass when all requests have ended, and otherwise at most once a tick, so that a round of
    renewals changes the Plan only a few times.
    """

    def __init__(
        self,
        issue: Issue,
        ledger: TokenLedger,
        is_leader: Callable[[], bool],
        changed: Callable[[], None],
        metrics: ControllerMetrics,
    ) -> None:
        self._issue = issue
        self._ledger = ledger
        self._is_leader = is_leader
        self._changed = changed
        self._metrics = metrics
        self._throttle = LogThrottle()
        self._wake = asyncio.Event()
        self._resolved_with: Tokens = {}
        self._busy: set[SenderIdentity] = set()
        self._slots = asyncio.Semaphore(_SENDERS_AT_ONCE)
        self._slots_by_namespace: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def tokens(self, published: Plan | None) -> Tokens:
        """Return the tokens for the Catalog."""
        if published:
            self._ledger.adopt(published)
        self._resolved_with = self._ledger.states(time.time())
        return self._resolved_with

    def want(self, wanted: WantedTokens) -> None:
        """Replace the set of tokens that are needed. Requests for new ones start at once."""
        if self._ledger.want(wanted):
            self._wake.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as requests:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TICK_SECONDS):
                        await self._wake.wait()
                self._wake.clear()
                if self._has_news():
                    self._changed()
                for sender, audiences in self._ledger.due(time.time()).items():
                    if self._is_leader() and sender not in self._busy:
                        self._busy.add(sender)
                        requests.create_task(self._serve(sender, audiences), name="request tokens")

    def _has_news(self) -> bool:
        """Whether a token has come, failed or expired since the last pass."""
        states = self._ledger.states(time.time())
        return any(state != self._resolved_with.get(name, TokenState()) for name, state in states.items())

    async def _serve(self, sender: SenderIdentity, audiences: tuple[str, ...]) -> None:
        """Request one sender's tokens in turn, since the first request may have to make its account."""
        slots_of_namespace = self._slots_by_namespace.setdefault(
            sender.key.namespace, asyncio.Semaphore(_SENDERS_AT_ONCE_IN_A_NAMESPACE)
        )
        async with slots_of_namespace, self._slots:
            for audience in audiences:
                if self._is_leader() and self._ledger.is_wanted(sender.login_name(audience)):
                    await self._request(sender, audience)
        self._busy.remove(sender)
        if not self._busy:
            self._wake.set()

    async def _request(self, sender: SenderIdentity, audience: str) -> None:
        try:
            self._ledger.record_token(await self._issue(sender, audience))
            self._metrics.writes.labels("token").inc()
        except Exception as error:
            self._metrics.write_failures.labels("token").inc()
            problem = _problem_in(error)
            is_new = self._ledger.record_failure(
                sender.login_name(audience), problem, time.time(), withdraw=isinstance(error, TokenNotAllowed)
            )
            if is_new and self._throttle.allows(sender.key.namespace):
                log.warning("cannot get a token", resource=str(sender.key), problem=problem.message)


def _problem_in(error: Exception) -> Problem:
    if isinstance(error, Unresolved):
        return error.problem(IDENTITY_CREATED)
    # The exception's text is left out, because it may quote a token.
    message = f"A bug in the gateway stops this token: {type(error).__name__}. Please report it."
    return Problem(IDENTITY_CREATED, "InternalError", message)
