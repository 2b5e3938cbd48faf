import os
from contextlib import contextmanager

from tests.support import needs

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    # Imported here, so that the other tests do not wait for it.
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=needs.program("chromium"), args=_FLAGS, chromium_sandbox=os.geteuid() != 0
        )
        expect.set_options(timeout=60_000)
        yield browser
        browser.close()
