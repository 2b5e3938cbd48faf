"""The entry points of the programs, and of `python -m gateway`.

Each makes the process safe first, and only then imports its commands, which can take long on a small CPU.
"""

import os
import signal


def gateway() -> None:
    _prepare_the_process()
    from gateway.cli.main import main

    main()


def memory_broker() -> None:
    _prepare_the_process()
    from gateway.cli.triggermesh import commands

    commands.memory_broker()


def redis_broker() -> None:
    _prepare_the_process()
    from gateway.cli.triggermesh import commands

    commands.redis_broker()


def _prepare_the_process() -> None:
    # The first process of a container ignores SIGTERM until it has a handler.
    signal.signal(signal.SIGTERM, lambda number, _frame: os._exit(128 + number))
    # A request to reload waits until `run_until_signal` can act on it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    # A closed standard stream leaves its number free, and a socket that got it would get the log too.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


if __name__ == "__main__":
    gateway()
