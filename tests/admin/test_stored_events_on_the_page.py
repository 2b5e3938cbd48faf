"""The status page in Chromium, as it finds events in history and among parked events."""

import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.rigs.manifests import broker, trigger
from tests.support import needs
from tests.support.brokers import Kit
from tests.support.process import run, start_gateway
from tests.support.sink import RecordingSink
from tests.support.status_page import MARKUP, assert_readable, cell, story_line, trigger_row
from tests.support.waiting import eventually
from tests.support.wire import BINARY, STRUCTURED, envelope

ODD_ID = '--it\'s $(echo a) `echo b`; "c" \\ !! \u202e*'
DATA = {
    "text": f"{MARKUP}\x1b[2J\u202eZoë".encode(),
    "binary": b"\x89PNG\x00\xff" * 500,
    # The cut falls inside a character.
    "huge": ("x" + "ë" * 400_000).encode(),
}


@pytest.fixture(scope="module")
def restarted(tmp_path_factory, windows):
    """A gateway whose trail is empty, and whose store has events from before its restart."""
    folder = tmp_path_factory.mktemp("restarted")
    with RecordingSink() as sink:
        sink.answer = lambda received: 422 if received.id == "refused" else 202
        resources = [*broker("b"), trigger("t", "b", sink.url, delivery={"retry": 0}), *broker("unused")]
        with start_gateway(folder, resources) as first:
            for name, data in {**DATA, "refused": b"a parked payload"}.items():
                first.post_inside("/default/b", BINARY | {"ce-id": name, "ce-subject": MARKUP}, data)
            for source in ("/one", "/other"):
                first.post_inside("/default/b", STRUCTURED, envelope(id=ODD_ID, source=source))
            eventually(
                lambda: [first.row_of("default/t")[each] for each in ("delivered", "parked")] == [5, 1]
            )
            first.terminate()
        sink.reset()
        with start_gateway(folder, resources) as gateway:
            gateway.sink = sink
            yield gateway
            for page in windows:
                page.goto("about:blank")


def found(page, text=""):
    return page.locator("#stored .story", has_text=text)


def open_data(card):
    card.get_by_role("button", name="Show attributes and data").click()
    return card.locator("pre")


def run_in_a_shell(card):
    """Run the card's command with the words into which bash splits it."""
    script = f"gateway() {{ printf '%s\\0' \"$@\"; }}; {card.locator('.command code').inner_text()}"
    words = subprocess.run([needs.program("bash"), "-c", script], capture_output=True, text=True, check=True)
    result = run(*words.stdout.split("\0")[:-1])
    assert result.returncode == 0, result.stderr


def test_an_event_that_was_parked_before_a_restart_is_found_and_replayed(restarted, look):
    restarted.sink.reset()
    for page in look(restarted, "refused"):
        parked = found(page, "the answer was 422")
        expect(open_data(parked)).to_have_text("a parked payload")
        expect(found(page, "In the history of broker/default/b")).to_be_visible()
        expect(page.get_by_text("Nothing matches")).to_have_count(0)
        assert_readable(page)
    assert b"a parked payload" not in restarted.admin("/status.json?q=refused").body
    run_in_a_shell(parked)
    assert (restarted.sink.ids, restarted.parked_events()) == (["refused"], [])


def test_a_command_replays_just_its_event_whatever_the_id_holds(restarted, look):
    restarted.sink.reset()
    page, _ = look(restarted, ODD_ID)
    expect(page.locator("#stored")).to_contain_text("Found in 2 places")
    run_in_a_shell(found(page, "/other"))
    restarted.sink.wait_for(1)
    (story,) = eventually(lambda: restarted.status(ODD_ID)["events"])
    assert (story["id"], story["source"]) == (ODD_ID, "/other")


def test_data_is_fetched_only_on_request_and_stays_text(restarted, look):
    for page in look(restarted, "text"):
        expect(found(page)).to_be_visible()
        fetched = page.evaluate("performance.getEntriesByType('resource').map((each) => each.name)")
        assert not [url for url in fetched if "id=text" in url and "data=" in url]
        expect(open_data(found(page))).to_have_text(MARKUP + r"\u{1b}[2J\u{202e}Zoë")
        expect(found(page).locator("dl")).to_contain_text(f"subject{MARKUP}")
        assert (page.locator("img, b:text('bold')").count(), page.title()) == (0, "CloudEvents gateway")
        assert_readable(page)


@pytest.mark.parametrize(
    ("name", "note", "text"),
    [
        ("binary", "3,000 bytes, and is not UTF-8 text. These are the first 1,024", r"^0000  89 50 .* \.PNG"),
        ("huge", "800,001 bytes. These are the first 65,536", "^xë{32767}$"),
    ],
)
def test_binary_and_huge_data_are_legible_and_cut_short(restarted, look, name, note, text):
    for page in look(restarted, name):
        expect(open_data(found(page))).to_have_text(re.compile(text))
        expect(found(page)).to_contain_text(note)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_search_is_made_once_can_be_stopped_and_says_where_history_begins(restarted, windows, started):
    page = started(windows[0].context.browser.new_page())
    steps = []
    page.route("**/history?*", lambda route: steps.append(route))
    page.clock.install(time=0)
    page.goto(f"http://127.0.0.1:{restarted.admin_port}/")
    page.clock.pause_at(3600)
    for key in "zq7":
        page.get_by_label("Search").press(key)
        with page.expect_response("**/status.json?q=z*"):
            page.clock.run_for(160)
        expect(page.locator("#stored progress")).to_be_visible()

    # The browser holds the step back, as a large log would.
    eventually(lambda: page.clock.run_for(600) or steps)
    assert [parse_qs(urlsplit(each.request.url).query)["id"] for each in steps] == [["zq7"]]
    with page.expect_event("requestfailed", lambda request: "/history" in request.url):
        page.get_by_role("button", name="Stop").click()
    expect(page.locator("#stored")).to_contain_text("The search was stopped")

    page.unroute("**/history?*")
    page.get_by_role("button", name="Search again").click()
    page.clock.run_for(1)
    expect(page.locator("#stored")).to_contain_text("No event has the id zq7")
    lines = [re.compile(r"default/b has history since \d"), "broker/default/unused has no history."]
    expect(page.locator("#stored li")).to_have_text(lines)
    requests = []
    page.on("request", lambda request: requests.append(urlsplit(request.url).path))
    eventually(lambda: page.clock.run_for(1000) or len(requests) >= 3)
    assert set(requests) == {"/status.json"}


def test_the_page_in_front_of_a_kafka_broker(request, kafka_servers, serve, sink, look):
    kit = Kit(request, "Kafka")
    takes, refuses = (kit.trigger(name, f"{sink.url}/{name}", delivery={"retry": 0}) for name in ("a", "b"))
    sink.answer = lambda received: 422 if received.target == "/b" else 202
    gateway = serve([*kit.broker(), takes, refuses])
    eventually(lambda: kit.post(gateway, "on-kafka", b"its data") == 202)
    for page in look(gateway, "on-kafka"):
        expect(story_line(page, kit.label("a"))).to_contain_text("delivered")
        expect(story_line(page, kit.label("b")).last).to_contain_text("parked")
        page.get_by_role("button", name="Search them for this id").click()
        expect(open_data(found(page, "In the history of"))).to_have_text("its data")
        expect(found(page, "the answer was 422")).to_contain_text("gateway parked replay")
        assert_readable(page)
    for page in look(gateway, kit.name):
        row = trigger_row(page, refuses["metadata"]["name"])
        expect(cell(row, "Parked")).to_have_text("1")
        expect(row).to_contain_text("the answer was 422 (1 event)")
