"""The faults. Each blocks until it has been mended."""

import signal
import time
from collections.abc import Callable
from functools import partial

from loadtests.chaos.mesh import Mesh
from loadtests.chaos.subscriber import Mood, Subscriber

_SECONDS = 1.5


def catalogue(mesh: Mesh, subscriber: Subscriber) -> dict[str, Callable[[], None]]:
    def restart(name: str, how: signal.Signals) -> None:
        mesh.processes[name].send_signal(how)
        mesh.processes[name].wait(60)
        mesh.start(name)

    def freeze(name: str) -> None:
        mesh.processes[name].send_signal(signal.SIGSTOP)
        time.sleep(_SECONDS)
        mesh.processes[name].send_signal(signal.SIGCONT)

    def upset(mood: Mood) -> None:
        subscriber.mood = mood
        time.sleep(_SECONDS)
        subscriber.mood = "well"

    def change_password() -> None:
        mesh.password += "+"
        mesh.write_manifests()

    def edit_triggers() -> None:
        mesh.retries = 7 if mesh.retries == 6 else 6
        mesh.write_manifests()

    return {
        "the edge is killed": partial(restart, "edge", signal.SIGKILL),
        "the broker is killed": partial(restart, "broker", signal.SIGKILL),
        "the broker is restarted": partial(restart, "broker", signal.SIGTERM),
        "Redis is killed": partial(restart, "redis", signal.SIGKILL),
        "Redis freezes": partial(freeze, "redis"),
        "the subscriber stalls": partial(upset, "stalls"),
        "the subscriber resets": partial(upset, "resets"),
        "the subscriber fails": partial(upset, "fails"),
        "the password changes": change_password,
        "the triggers are edited": edit_triggers,
    }
