"""What became of each numbered event at each trigger, as seen from outside the gateway."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from loadtests.chaos import events
from loadtests.chaos.triggers import TRIGGERS, Role, Trigger


@dataclass
class Account:
    """The numbers of the events that one trigger has finished, by how they ended."""

    delivered: set[int] = field(default_factory=set)
    dead_lettered: set[int] = field(default_factory=set)
    parked: set[int] = field(default_factory=set)
    still_waiting: set[int] = field(default_factory=set)
    """Those that were in its backlog at the end."""
    replied_to: set[int] = field(default_factory=set)
    reordered: set[int] = field(default_factory=set)
    """Those that first arrived after a later event of their key. A repeat may come at any time."""
    latest_by_key: dict[str, int] = field(default_factory=dict)

    @property
    def given_up(self) -> set[int]:
        return self.dead_lettered | self.parked


@dataclass
class Ledger:
    accepted: set[int] = field(default_factory=set)
    accepted_at_edge: int = 0
    accounts: defaultdict[str, Account] = field(default_factory=lambda: defaultdict(Account))
    store_full: dict[str, int] = field(default_factory=dict)
    """For each broker that was to be filled, how often it refused an event as full."""
    duplicated: int = 0
    altered: int = 0
    problems: list[str] = field(default_factory=list)
    """Why the run itself went wrong, whatever became of the events."""
    answers: Counter[int | str] = field(default_factory=Counter)

    def check_unaltered(self, trigger: Trigger, attributes: Mapping[str, str], data: bytes) -> None:
        number = int(attributes["id"])
        if trigger.role is Role.REPLIES:
            sent_attributes, sent_data = events.reply_to(number)
        else:
            sent_attributes, sent_data = events.attributes_of(number), events.data_of(number)
        self.altered += data != sent_data or not sent_attributes.items() <= attributes.items()

    def good_events_wait(self, trigger: Trigger) -> bool:
        """Return whether a MIXED trigger has yet to deliver an event that does not always fail."""
        good = (each for each in self.accepted if trigger.rule(each) and not events.always_fails(each))
        return any(
            events.broker_of(each) == trigger.broker
            for each in set(good) - self.accounts[trigger.name].delivered
        )

    def arrived(
        self, trigger: Trigger, attributes: Mapping[str, str], data: bytes, is_dead_letter: bool
    ) -> None:
        """Record an event that the trigger's subscriber or dead-letter sink has taken."""
        self.check_unaltered(trigger, attributes, data)
        number = int(attributes["id"])
        account = self.accounts[trigger.name]
        place = account.dead_lettered if is_dead_letter else account.delivered
        if trigger.role is Role.KEYED and number not in place and (key := events.key_of(number)):
            if number < account.latest_by_key.get(key, 0):
                account.reordered.add(number)
            else:
                account.latest_by_key[key] = number
        self.duplicated += number in place
        place.add(number)

    def audit(self) -> tuple[dict[str, int], list[str]]:
        """Return the totals of the run, and a line for each failure."""
        wrong: Counter[str] = Counter()
        failures = list(self.problems)
        accepted: defaultdict[str, set[int]] = defaultdict(set)
        for number in self.accepted:
            accepted[events.broker_of(number)].add(number)
        for trigger in TRIGGERS.values():
            for what, numbers in self._wrong_at(trigger, accepted[trigger.broker]).items():
                wrong[what] += len(numbers)
                if numbers:
                    failures.append(f"{trigger.name}: {len(numbers):,} {what}, such as {min(numbers)}")
        accounts = self.accounts.values()
        totals = {
            "accepted": self.accepted_at_edge,
            "accepted by small stores": len(self.accepted) - self.accepted_at_edge,
            "refused by full stores": sum(self.store_full.values()),
            "large events accepted": sum(map(events.is_large, self.accepted)),
            "delivered": self._delivered_to(Role.MAIN),
            "delivered by lane": self._delivered_to(Role.LANE),
            "delivered by rare lane": self._delivered_to(Role.RARE),
            "delivered by key": self._delivered_to(Role.KEYED),
            "delivered after the outage": self._delivered_to(Role.OUTAGE),
            "delivered among failing": self._delivered_to(Role.MIXED),
            "failing and still waiting": sum(len(each.still_waiting - each.delivered) for each in accounts),
            "replies delivered": self._delivered_to(Role.REPLIES),
            "duplicated": self.duplicated,
            "dead-lettered": sum(len(account.dead_lettered) for account in accounts),
            "parked": sum(len(account.parked) for account in accounts),
            "altered": self.altered,
            "internal errors": self.answers[500],
            **wrong,
        }
        for store in events.STORES:
            totals |= self._totals_of(store, accepted[store])
            if not self.accounts[store].delivered:
                failures.append(f"{store}: delivered no event, so the run shows nothing about this store")
        failures += [f"{totals[what]:,} {what}" for what in ("altered", "internal errors") if totals[what]]
        failures += [
            f"{name}: never got 503 store_full" for name, count in self.store_full.items() if not count
        ]
        return totals, failures

    def _totals_of(self, store: str, accepted: set[int]) -> dict[str, int]:
        main = self.accounts[store]
        return {
            f"{store} accepted": len(accepted),
            f"{store} large events": sum(map(events.is_large, accepted)),
            f"{store} delivered": len(main.delivered),
            f"{store} dead-lettered": len(main.dead_lettered),
            f"{store} parked": len(main.parked),
            f"{store} replies delivered": len(self.accounts[f"{store}-replies"].delivered),
        }

    def _wrong_at(self, trigger: Trigger, accepted_by_its_broker: set[int]) -> dict[str, set[int]]:
        account = self.accounts[trigger.name]
        finished = account.delivered | account.given_up | account.still_waiting
        if trigger.role is Role.REPLIES:
            # The broker may never have read the reply to an event that it then gave up on.
            origin = self.accounts[trigger.broker]
            allowed = origin.replied_to
            due = allowed - origin.given_up
        else:
            allowed = due = set(filter(trigger.rule, accepted_by_its_broker))
        return {
            "lost": due - finished,
            "misrouted": finished - allowed,
            "reordered": account.reordered,
            "wrongly parked": set() if trigger.role is Role.MAIN else account.parked,
        }

    def _delivered_to(self, role: Role) -> int:
        return sum(len(self.accounts[name].delivered) for name, each in TRIGGERS.items() if each.role is role)
