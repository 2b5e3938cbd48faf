"""Holds the senders' tokens, and decides which to request and when. It does no I/O."""

from dataclasses import dataclass, replace

from gateway.control.resolver.status import Problem
from gateway.control.resolver.tokens import SenderIdentity, Tokens, TokenState, WantedTokens
from gateway.plan.model import Plan, SinkLogin

# A round of renewals waits until one token is this much past its time, and then takes all that are due.
_ROUND_AT = 1.2
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30


@dataclass
class _Entry:
    login: SinkLogin | None = None
    as_of: float = 0
    """When `login` was issued, or when the last one was withdrawn."""
    problem: Problem | None = None
    pause: float = 0
    retry_at: float = 0


class TokenLedger:
    """The tokens by login name. The Plan is their only lasting copy, so a new leader starts from that.

    A token is due once it is past half its life, or older than `renew_after` seconds. One that cannot be
    renewed stays, even after it has expired: the pods then hold events back, and their alert goes on.
    """

    def __init__(self, renew_after: float) -> None:
        self._renew_after = renew_after
        self._entries: dict[str, _Entry] = {}
        self._wanted: dict[str, tuple[SenderIdentity, str]] = {}

    def adopt(self, plan: Plan) -> None:
        """Take over the Plan's tokens, but for those that have been renewed or withdrawn since."""
        for login in plan.tokens():
            if login.issued and login.issued > self._entries.get(login.name, _Entry()).as_of:
                self._entries[login.name] = _Entry(login, as_of=login.issued)

    def want(self, wanted: WantedTokens) -> bool:
        """Replace the set of tokens that are needed, and forget all others. Return whether any is new."""
        before = self._wanted
        self._wanted = {
            sender.login_name(audience): (sender, audience)
            for sender, audiences in wanted.items()
            for audience in audiences
        }
        self._entries = {name: self._entries.get(name) or _Entry() for name in self._wanted}
        return not self._wanted.keys() <= before.keys()

    def states(self, now: float) -> Tokens:
        return {
            name: TokenState(
                entry.login, entry.problem, bool(entry.login and entry.login.life_left(now) <= 0)
            )
            for name, entry in self._entries.items()
        }

    def due(self, now: float) -> WantedTokens:
        """Return the tokens to request now: the missing ones, and in a round those that are due."""
        ready = {name: self._entries[name] for name in self._wanted if self._entries[name].retry_at <= now}
        ages = {name: self._age(entry.login, now) for name, entry in ready.items() if entry.login}
        # A renewal that keeps failing is retried by itself, and must not start a round each time.
        is_round = any(age >= _ROUND_AT and not ready[name].problem for name, age in ages.items())
        due: dict[SenderIdentity, tuple[str, ...]] = {}
        for name, entry in ready.items():
            if not entry.login or entry.problem or (is_round and ages[name] >= 1):
                sender, audience = self._wanted[name]
                due[sender] = (*due.get(sender, ()), audience)
        return due

    def is_wanted(self, name: str) -> bool:
        return name in self._wanted

    def record_token(self, login: SinkLogin) -> None:
        if self.is_wanted(login.name):
            self._entries[login.name] = _Entry(login, as_of=login.issued or 0)

    def record_failure(self, name: str, problem: Problem, now: float, *, withdraw: bool) -> bool:
        """Note a failed request, and when to try again. Return whether the problem is a new one."""
        if not self.is_wanted(name):
            return False
        before = self._entries[name]
        pause = min(before.pause * 2 or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        kept = _Entry(as_of=now) if withdraw else before
        self._entries[name] = replace(kept, problem=problem, pause=pause, retry_at=now + pause)
        return problem != before.problem

    def _age(self, login: SinkLogin, now: float) -> float:
        """Return the token's age, on a scale where 1 means due."""
        return max((1 - login.life_left(now)) * 2, (now - (login.issued or 0)) / self._renew_after)
