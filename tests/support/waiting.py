import time


def eventually(condition, seconds=60):
    """The first true result. The limit is far above what is expected: it is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result
