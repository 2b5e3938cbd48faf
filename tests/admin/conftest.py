from functools import partial
from urllib.parse import urlencode

import pytest

from tests.support import needs
from tests.support.browser import chromium

# As the browser's Back button does. Loading the page for each test would take most of the time.
SEARCH_IN_PLACE = """(url) => {
  document.querySelector("main").replaceChildren();
  history.pushState(null, "", url);
  dispatchEvent(new Event("popstate"));
}"""


@pytest.fixture(scope="module")
def windows():
    needs.program("chromium")
    with chromium() as browser:
        yield [browser.new_page(viewport={"width": width, "height": 700}) for width in (1280, 360)]


@pytest.fixture
def look(windows):
    """Opens a gateway's page in both windows, and returns them. A script's error fails the test."""
    errors, gateways = [], []

    def note(error):
        errors.append(error)

    def open_page(gateway, search=""):
        gateways.append(gateway)
        address = f"http://127.0.0.1:{gateway.admin_port}/"
        for page in windows:
            go = partial(page.evaluate, SEARCH_IN_PLACE) if page.url.startswith(address) else page.goto
            go(f"{address}?{urlencode({'q': search})}")
        return windows

    for page in windows:
        page.on("pageerror", note)
    yield open_page
    for page in windows:
        # Another test may get the port of a gateway that ends now, and must not be polled.
        if not all(hasattr(each, "sink") for each in gateways):
            page.goto("about:blank")
        page.remove_listener("pageerror", note)
    assert errors == []
