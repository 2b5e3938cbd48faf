"""Finds the stores that brokers have used, also those of brokers that went while no gateway ran.

An embedded store is its own record. For one on a server, a note in the data folder says where on that server
it is. The note has no credentials: they come from another broker of the namespace on the same server.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from gateway.plan.model import BrokerPlan, Capacity
from gateway.stores.classes import STORE_CLASSES, class_of
from gateway.stores.data_dir import file_name_for, replace_file
from gateway.stores.store_class import StoreEnvironment
from gateway.telemetry.logs import log

Place = tuple[str, ...]


class _Note(msgspec.Struct):
    broker: str
    place: Place
    location: dict[str, Any]
    capacity: Capacity
    trigger_prefix: str


def place_of(plan: BrokerPlan) -> Place:
    """Identify where a broker's events are. A new password, say, changes the config but not the place."""
    assert plan.store
    store_class = class_of(plan.store)
    keys = [name.key for name in store_class.exclusive_names(plan.store, in_cluster=False)]
    return store_class.name, *(keys or [plan.name])


def namespace_of(broker: str) -> str:
    return "".join(broker.split("/")[1:-1])


class Inventory:
    def __init__(self, environment: StoreEnvironment) -> None:
        self._environment = environment

    def add(self, plan: BrokerPlan) -> None:
        """Note a store on a server. If that fails, the store is only not found after a restart."""
        assert plan.store
        location = class_of(plan.store).location(plan.store)
        if location and self._environment.finds_former_stores:
            note = _Note(plan.name, place_of(plan), location, plan.capacity, plan.trigger_prefix)
            path, content = self._path(note.place), msgspec.json.encode(note)
            with suppress(OSError):
                if not path.exists() or path.read_bytes() != content:
                    replace_file(path, content)

    def remove(self, plan: BrokerPlan, *, is_empty: bool) -> None:
        """Forget a closed store. If it is empty and in the data folder, delete it."""
        assert plan.store
        with suppress(OSError):
            self._path(place_of(plan)).unlink(missing_ok=True)
            if is_empty:
                class_of(plan.store).delete(plan.name, self._environment)

    def unused(self, plans: Sequence[BrokerPlan], open_places: set[Place]) -> Iterator[BrokerPlan]:
        """Yield the stores that are not open. One that a broker may use once it is Ready is left out."""
        if not self._environment.finds_former_stores:
            return
        not_ready = {plan.name for plan in plans if not plan.store}
        for store_class in STORE_CLASSES:
            for broker, config in store_class.in_data_dir(self._environment).items():
                found = BrokerPlan(broker, config, store_class.default_capacity)
                if broker not in not_ready and place_of(found) not in open_places:
                    yield found
        for path in set(self._environment.data_dir.store_notes()) - set(map(self._path, open_places)):
            with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
                note = msgspec.json.decode(path.read_bytes(), type=_Note)
                neighbours = [plan for plan in plans if namespace_of(plan.name) == namespace_of(note.broker)]
                if note.broker in not_ready:
                    continue
                if reached := _with_credentials(note, neighbours):
                    yield reached
                elif all(plan.store for plan in neighbours):
                    log.warning(
                        "events may stay in a store that no broker can reach",
                        broker=note.broker,
                        store=note.place,
                        fix="Restore the broker to see them, or delete the store on its server.",
                    )
                    path.unlink()

    def _path(self, place: Place) -> Path:
        return self._environment.data_dir.store_note(file_name_for(repr(place)))


def _with_credentials(note: _Note, neighbours: Sequence[BrokerPlan]) -> BrokerPlan | None:
    """Complete a note with the settings of a broker that is on the same server, if there is one."""
    for neighbour in neighbours:
        config: Any = neighbour.store
        if config and class_of(config).name == note.place[0]:
            known = note.location.keys() & class_of(config).location(config).keys()
            config = structs.replace(config, **{key: note.location[key] for key in known})
            plan = BrokerPlan(note.broker, config, note.capacity, trigger_prefix=note.trigger_prefix)
            if place_of(plan) == note.place:
                return plan
    return None
