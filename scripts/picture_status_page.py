"""Takes the README's picture of the status page, from a real gateway under made-up traffic.

With MORE_PICTURES=FOLDER, it also takes the page there in light and dark, at a desktop's and a phone's width.
"""

import math
import os
import tempfile
import threading
import time
import uuid
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.rigs.manifests import broker, reference_to, source, trigger
from tests.rigs.programs import program
from tests.support.process import start_gateway
from tests.support.producers import from_secret, guarded, user
from tests.support.sink import RecordingSink
from tests.support.wire import BINARY

SECONDS = int(os.environ.get("SECONDS_OF_TRAFFIC", 185))
MORE_PICTURES = os.environ.get("MORE_PICTURES")
PICTURE = Path(__file__).parent.parent / "docs" / "status-page.png"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}


def resources(sink_url):
    (hub,) = broker("default")
    producers = [
        user("shop", allow=[{"prefix": {"type": "order."}}], quota="20000/day"),
        user("shop", password=from_secret("new")),
        user("importer", rateLimiter={"requestsPerSecond": 10}),
    ]
    schemas = [{"type": "order.requested", "schema": {"required": ["orderId"]}}]
    ref = {"ref": reference_to(hub)}
    absent = {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "audit"}}
    return [
        *guarded(ref, {"basicAuths": producers}, {"new": "q"}, "orders", path="/orders", schemas=schemas),
        *source("builds", absent, path="/builds", users={"ci": "p"}),
        hub,
        trigger("payments", "default", f"{sink_url}/payments"),
        trigger("mail", "default", f"{sink_url}/mail", delivery={"retry": 2, "backoffDelay": "PT0.1S"}),
    ]


def order(event_id=None, kind="order.requested"):
    names = {"ce-id": event_id or str(uuid.uuid4()), "ce-type": kind, "ce-source": "/shop"}
    return BINARY | names | {"content-type": "application/json"}


def produce(gateway, login_at, rate_at, stop):
    started = time.monotonic()
    with gateway.connect() as wire:
        while not stop.is_set():
            done = (time.monotonic() - started) / SECONDS
            wire.post("/orders", order(), b'{"orderId": 1}', login=login_at(done))
            time.sleep(1 / rate_at(done))


def take(browser, gateway, path, search="", viewport=DESKTOP, scheme="light", until=None):
    """Take the whole page, or the part above the element `until`."""
    page = browser.new_page(viewport=viewport, color_scheme=scheme)
    page.goto(f"http://127.0.0.1:{gateway.admin_port}/?q={search}")
    page.wait_for_selector("section")
    clip = until and {"x": 0, "y": 0, **viewport, "height": page.locator(until).bounding_box()["y"] - 2}
    page.screenshot(path=path, full_page=True, clip=clip)
    page.close()


def take_more(browser, gateway):
    for name, search in (("failing", ""), ("event", "order-1042")):
        for width, viewport in (("desktop", DESKTOP), ("phone", PHONE)):
            for scheme in ("light", "dark"):
                path = Path(MORE_PICTURES) / f"{name}-{width}-{scheme}.png"
                take(browser, gateway, path, search, viewport, scheme)


def main():
    with tempfile.TemporaryDirectory() as folder, RecordingSink() as sink, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        sink.answer = lambda each: 503 if each.target == "/mail" and each.id.startswith("order-") else 202
        template = ("--address-template", "https://events.example.com")
        with start_gateway(Path(folder), resources(sink.url), *template) as gateway:
            stop = threading.Event()
            producers = [
                (
                    lambda done: "shop:q" if done > 0.3 else "shop:p",
                    lambda done: 45 + 12 * math.sin(done * 9),
                ),
                (lambda _: "importer:p", lambda done: 25 if done > 0.7 else 5),
            ]
            threads = [threading.Thread(target=produce, args=(gateway, *each, stop)) for each in producers]
            for thread in threads:
                thread.start()
            try:
                time.sleep(SECONDS - 5)
                for number in range(1040, 1043):
                    gateway.post("/orders", order(f"order-{number}"), b'{"orderId": 1}', login="shop:q")
                gateway.post("/orders", order("7f3a"), b"{}", login="importer:p")
                gateway.post("/order", order("7f3b"), b"{}")
                # The reasons of parked events are read once someone looks.
                for _ in range(5):
                    time.sleep(1)
                    gateway.status()
                take(browser, gateway, PICTURE, until="#refusals")
                if MORE_PICTURES:
                    take_more(browser, gateway)
            finally:
                stop.set()
                for thread in threads:
                    thread.join()


if __name__ == "__main__":
    main()
