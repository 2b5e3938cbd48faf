"""The status page in Chromium. Each test looks at it in a desktop's window and in a phone's."""

import re
import shlex
import socket
from urllib.parse import urlsplit

import pytest
import trustme
from playwright.sync_api import expect

from tests.rigs import manifests
from tests.rigs.manifests import broker, reference_to, resource, source, trigger
from tests.rigs.programs import GATEWAY, free_port
from tests.support.channels import subscription
from tests.support.process import Program, run, running, start_gateway
from tests.support.producers import from_secret, guarded, user
from tests.support.status_page import (
    MARKUP,
    assert_readable,
    card,
    cell,
    problem,
    producer_row,
    story_line,
    trigger_row,
)
from tests.support.waiting import eventually
from tests.support.webhooks import from_github, github_source
from tests.support.wire import BATCH, BINARY, Wire, batch_of

LONG_NAME = "warehouse_importer_for_the_eastern_dock"
NO_RETRY = {"retry": 0}


def shared_resources(sink_url):
    producers = [
        user("shop", allow=[{"prefix": {"type": "lab."}}], quota="100000/day"),
        user(LONG_NAME, rateLimiter={"requestsPerSecond": 1000}, quota="100000000/day"),
        user("forgetful"),
        user("batcher"),
        user("rotating"),
        user("rotating", password=from_secret("new")),
    ]
    amount = {"properties": {"amount": {"type": "number"}}}
    schemas = [
        {"type": kind, "schema": {"required": [f"{kind}Id"]} | amount} for kind in ("order", "invoice")
    ]
    unkeyed = {"basicAuths": [user("u", password={"valueFromSecret": {"name": "lost-secret", "key": "k"}})]}
    (hub,) = broker("hub")
    no_subscriber = trigger(
        "no-subscriber", "hub", {"ref": {"apiVersion": "a.test/v1", "kind": "Service", "name": "x"}}
    )

    def taking(kind, **spec):
        return trigger(kind, "hub", f"{sink_url}/{kind}", filter={"attributes": {"type": kind}}, **spec)

    slow = {"filter": {"attributes": {"type": "slow"}}}
    channel = resource("messaging.knative.dev/v1", "InMemoryChannel", "pipe")
    renaming = {"extensions": {"source": "/renamed", "type": "followed"}}
    ping = {"schedule": "* * * * * *", "sink": {"uri": f"http://127.0.0.1:{free_port()}"}}
    return [
        *guarded(sink_url, {"basicAuths": producers}, {"new": "q", "secret": "s"}, "orders", path="/orders"),
        github_source("github", sink_url),
        github_source("forged", sink_url),
        *source("renaming", {"ref": reference_to(hub)}, path="/renaming", ceOverrides=renaming),
        *source("lost", {"ref": reference_to(broker("nowhere")[0])}, path="/lost"),
        *source("checked", sink_url, path="/checked", schemas=schemas),
        *source("open", sink_url, path="/open"),
        *source("same-route", sink_url, path="/open"),
        *source("unkeyed", sink_url, path="/unkeyed", credentials=unkeyed),
        *source("feeder", {"ref": reference_to(hub)}, {"feeding": "p"}, path="/feeder"),
        *source("only-feeder", {"ref": reference_to(broker("inner")[0])}, path="/inner"),
        hub,
        *broker("inner"),
        taking("followed", delivery={"retry": 1, "backoffDelay": "PT0.01S"}),
        taking("lettered", delivery=NO_RETRY | {"deadLetterSink": {"uri": f"{sink_url}/letters"}}),
        taking("waiting", delivery={"retry": 1, "backoffDelay": "PT1H"}),
        trigger("at-once", "hub", f"{sink_url}/slow", **slow),
        trigger("in-order", "hub", f"{sink_url}/slow", ordered=True, **slow),
        taking("twin", delivery=NO_RETRY),
        channel,
        subscription("twin", channel, f"{sink_url}/subscription", delivery=NO_RETRY),
        no_subscriber,
        trigger("misspelt", "hubb", sink_url),
        resource("sources.knative.dev/v1", "PingSource", "ping", spec=ping),
    ]


def event(event_id="e1", kind="lab.ping"):
    return BINARY | {"ce-id": event_id, "ce-type": kind}


def test_what_producers_send_stays_text_and_nothing_foreign_is_fetched(shared, look):
    assert shared.post("/orders", event(MARKUP, MARKUP), login="shop:p").status == 403
    for page in look(shared, MARKUP):
        expect(page.locator("#refusals")).to_contain_text(MARKUP)
        expect(page.locator(".story h3")).to_contain_text(MARKUP)
        assert (page.locator("img, b:text('bold')").count(), page.title()) == (0, "CloudEvents gateway")
        fetched = page.evaluate("performance.getEntriesByType('resource').map((each) => each.name)")
        assert {urlsplit(url).netloc for url in fetched} == {f"127.0.0.1:{shared.admin_port}"}


def test_every_resource_that_is_not_ready_is_listed_with_its_reason(shared, look):
    reasons = {
        "default/same-route": "Give this source another spec.path. RouteConflict",
        "default/misspelt": "Broker default/hubb is missing",
        "default/no-subscriber": "--resolve Service/x=URL",
        "default/lost": "There is no such Broker",
        "default/unkeyed": "lost-secret",
        "pingsource/default/ping": "failing",
    }
    eventually(lambda: shared.status()["schedules"][0]["state"] == "failing")
    for page in look(shared, "default/"):
        expect(page.locator("#problems")).to_be_visible()
        for more in page.locator("[data-toggle=problems]").all():
            more.click()
        for name, reason in reasons.items():
            expect(problem(page, name)).to_contain_text(reason)
        expect(page.locator("#schedules .badge")).to_have_text("failing")


def test_a_request_id_leads_to_the_refusal_after_later_ones_like_it(shared, look):
    quoted, _ = (shared.post("/orders", event(name, "other"), login="shop:p") for name in ("early", "late"))
    for page in look(shared, quoted.problem["requestId"]):
        story = page.locator("section").first.locator(".story")
        expect(story).to_contain_text("Event early")
        expect(story).to_contain_text("shop at 127.0.0.1 sent it to default/orders, and got 403 not_allowed")
        expect(story).to_contain_text("only events that match allow[0]")


def test_an_events_id_leads_to_its_sender_and_each_attempt(shared, look):
    statuses = iter([503])
    shared.sink.answer = lambda received: next(statuses, 202) if received.target == "/followed" else 202
    shared.post("/feeder", event("order-77", "followed"), login="feeding:p")
    for page in look(shared, "order-77"):
        expect(page.locator(".story li").first).to_contain_text(
            "feeding at 127.0.0.1 sent it to default/feeder"
        )
        steps = page.locator(".story li", has_text="default/followed")
        expect(steps).to_have_text([re.compile("failed.*attempt 1.*503"), re.compile("delivered.*attempt 2")])
        assert_readable(page)


def test_a_trigger_that_has_yet_to_finish_an_attempt_has_a_line(shared, look):
    shared.sink.gate.clear()
    for name in ("ahead", "behind"):
        shared.post_inside("/default/hub", event(f"slow-{name}", "slow"))
    shared.sink.wait_for(3)
    for page in look(shared, "slow-behind"):
        expect(story_line(page, "default/at-once")).to_contain_text("sending")
        expect(story_line(page, "default/in-order")).to_contain_text(re.compile("waiting.*behind an earlier"))
        assert_readable(page)
    shown = run("events", "show", "slow-behind", "--admin-port", shared.admin_port).stdout
    assert "waiting: It waits behind an earlier event" in shown
    shared.sink.gate.set()
    shared.sink.wait_for(4)


def test_an_event_whose_source_and_type_are_overridden_has_one_story(shared, look):
    shared.post("/renaming", event("renamed"))
    for page in look(shared, "renamed"):
        expect(story_line(page, "default/followed")).to_contain_text("delivered")
        expect(page.locator(".story")).to_have_count(1)
        expect(page.locator(".story > .quiet")).to_have_text("followed from /renamed")
        expect(story_line(page, "default/renaming")).to_contain_text("as lab.ping from /lab")
        expect(page.locator(".story .callout", has_text="this instance has no")).to_have_count(0)


def test_each_request_with_one_id_shows_its_own_type_and_producer(shared, look):
    shared.post("/orders", event("reused", "lab.first"), login="shop:p")
    shared.post("/orders", event("reused", "lab.second"), login="forgetful:p")
    for page in look(shared, "reused"):
        expect(page.locator(".story > .quiet")).to_have_text("lab.first, lab.second from /lab")
        lines = [re.compile("shop at.*as lab.first"), re.compile("forgetful at.*as lab.second")]
        expect(page.locator(".story li")).to_have_text(lines)


def test_an_accepted_requests_id_comes_before_those_that_it_begins(shared, look):
    with shared.connect() as wire:
        for number in range(1, 131):
            wire.post("/orders", event(f"n{number}") | {"x-request-id": f"req-{number}"}, login="shop:p")
    for page in look(shared, "req-1"):
        expect(page.locator("section").first.locator(".story h3")).to_have_text("Event n1")
        expect(page.locator(".story")).to_contain_text("request req-1")


def test_a_delivery_that_was_refused_for_its_signature_is_found_by_its_id(shared, look):
    shared.post("/github", from_github(b"{}", delivery="72d3162e", secret="old"), b"{}")
    for page in look(shared, "72d3162e"):
        expect(page.locator(".story h3")).to_have_text("Event 72d3162e")
        expect(page.locator(".story > .quiet")).to_have_text("com.github.push")
        expect(page.locator(".story")).to_contain_text("401 wrong_credentials")


def test_a_source_that_lets_no_request_in_needs_attention_until_one_logs_in(shared, look):
    shared.post("/forged", from_github(b"{}", secret="old"), b"{}")
    for page in look(shared, "default/forged"):
        expect(problem(page, "webhooksource/default/forged")).to_contain_text(
            re.compile("refusing.*signature")
        )
    shared.post("/forged", from_github(b"{}", secret="s"), b"{}")
    for page in look(shared, "default/forged"):
        expect(card(page, "webhooksource/default/forged").locator(".badge")).to_have_text("ready")


def test_the_page_says_what_the_trail_cannot_know(shared, look):
    shared.post("/orders", event("no-steps"), login="shop:p")
    for page in look(shared, "no-steps"):
        expect(page.locator(".story")).to_contain_text("this instance has no later step")
        page.get_by_label("Search").fill("never-seen")
        expect(page.locator("#events")).to_contain_text("does not show that none was sent")
        expect(page.locator("#events")).to_contain_text("this instance's only, and is complete since")


def test_dead_letters_are_counted_and_are_not_ready(shared, look):
    shared.sink.answer = lambda received: 500 if received.target == "/lettered" else 202
    for number in range(3):
        shared.post_inside("/default/hub", event(f"letter-{number}", "lettered"))
    for page in look(shared, "default/lettered"):
        row = trigger_row(page, "lettered")
        expect(cell(row, "Dead letters")).to_have_text("3")
        expect(cell(row, "State")).to_have_text("dead-lettering")
        expect(row).to_contain_text("the answer was 500")


def test_a_trigger_that_is_behind_says_why(shared, look):
    shared.sink.answer = lambda _: 503
    shared.post_inside("/default/hub", event("late", "waiting"))
    for page in look(shared, "default/waiting"):
        row = trigger_row(page, "waiting")
        expect(cell(row, "Backlog")).to_have_text(re.compile(r"^1oldest \d"))
        expect(row).to_contain_text("The last try at its subscriber failed: the answer was 503.")


def test_a_batch_that_stops_counts_what_the_sink_took(shared, look):
    shared.sink.answer = lambda received: 400 if received.id == "3" else 202
    assert shared.post("/orders", BATCH, batch_of(*range(5)), login="batcher:p").status == 400
    for page in look(shared, "batcher"):
        expect(cell(producer_row(page, "batcher"), "Events taken")).to_have_text("3")


def test_each_different_schema_failure_has_a_row(shared, look):
    wrong_amount = b'{"orderId": 1, "amount": "much"}'
    for kind, data in [("order", b"{}")] * 6 + [("order", wrong_amount), ("invoice", b"{}")]:
        shared.post("/checked", event(kind=kind) | {"content-type": "application/json"}, data)
    for page in look(shared, "schema_mismatch"):
        rows = page.locator("#refusals tbody")
        expect(cell(rows, "Why")).to_contain_text(["invoiceId", "/amount", "orderId"])
        expect(cell(rows, "Count")).to_have_text(["1", "1", "6"])


def test_wrong_passwords_count_against_their_user(shared, look):
    for _ in range(2):
        shared.post("/orders", login="forgetful:wrong")
    for page in look(shared, "forgetful"):
        expect(cell(producer_row(page, "forgetful"), "Refused")).to_have_text("2")
        expect(problem(page, "forgetful")).to_contain_text("wrong_credentials")


def test_a_wrong_path_is_shown(shared, look):
    shared.post("/odrers")
    for page in look(shared, "no_route"):
        expect(page.locator("#refusals")).to_contain_text("sent to gateway.test/odrers")


def test_an_open_source_has_totals(shared, look):
    for headers in (BINARY, BINARY, {}):
        shared.post("/open", headers)
    for page in look(shared, "default/open"):
        expect(card(page, "default/open")).to_contain_text("2 events taken · 3 requests · 1 refused")


def test_a_broker_that_is_fed_in_the_same_process_shows_its_traffic(shared, look):
    assert shared.post("/inner", BATCH, batch_of(*range(40))).status == 202
    for page in look(shared, "broker/default/inner"):
        expect(card(page, "broker/default/inner")).to_contain_text("40 events stored")
        expect(card(page, "broker/default/inner").locator("path.line.good")).to_be_visible()


def test_a_rotation_shows_which_entry_is_still_in_use(shared, look):
    shared.post("/orders", login="rotating:p")
    pages = look(shared, "rotating")
    for page in pages:
        expect(producer_row(page, "rotating")).to_contain_text("basicAuths[5] not used since it was loaded")
        expect(producer_row(page, "rotating")).to_contain_text(
            "Only basicAuths[4] has been used on this instance"
        )
    shared.post("/orders", login="rotating:q", client="127.0.0.2")
    for page in pages:
        expect(producer_row(page, "rotating")).to_contain_text(
            re.compile(r"\[5\] used .*\sago from 127.0.0.2")
        )


def test_a_search_finds_a_state_a_secrets_name_or_a_sinks_port(shared, look):
    found = {"BROKEN": "unkeyed", f":{shared.sink.server_port}": "open", "lost-secret": "unkeyed"}
    for page in look(shared, "nothing has this"):
        for text, name in found.items():
            page.get_by_label("Search").fill(text)
            expect(card(page, f"default/{name}")).to_be_visible()
            expect(card(page, "default/open")).to_have_count(int(name == "open"))
            expect(card(page, "default/feeder")).to_have_count(0)


def test_long_names_overprint_nothing(shared, look):
    shared.post("/orders", event("x" * 128, "y" * 128), login=f"{LONG_NAME}:p")
    shared.post("/orders", event("z" * 128, "y" * 128), login=f"{LONG_NAME}:wrong")
    for search in ("", LONG_NAME):
        for page in look(shared, search):
            expect(page.locator("#refusals")).to_contain_text(LONG_NAME)
            if search:
                expect(producer_row(page, LONG_NAME)).to_be_visible()
            assert_readable(page)


def test_a_trigger_and_a_subscription_with_one_name_are_told_apart(shared, look):
    shared.sink.answer = lambda _: 400
    shared.post_inside("/default/hub", event("for-the-trigger", "twin"))
    shared.post_inside("/default/pipe")
    for page in look(shared, "default/twin"):
        parked = problem(page, "default/twin").filter(has=page.locator(".command"))
        expect(parked).to_have_count(2)
        expect(parked.filter(has_text="Trigger of broker/default/hub")).to_have_count(1)
        of_the_subscription = parked.filter(has_text="Subscription of inmemorychannel/default/pipe")
        command = of_the_subscription.locator(".command code").inner_text()
        assert_readable(page)
    shared.sink.reset()
    assert run(*shlex.split(command)[1:]).returncode == 0
    assert shared.sink.only.target == "/subscription"


def test_selected_text_that_does_not_change_holds_nothing_back(shared, look):
    page, _ = look(shared, "default/feeder")
    card(page, "default/feeder").locator("code").first.select_text()
    shared.post("/feeder", event("more"), login="feeding:p")
    taken = shared.status("default/feeder")["sources"][0]["events"]
    expect(cell(producer_row(page, "feeding"), "Events taken")).to_have_text(str(taken))
    assert page.evaluate("getSelection().toString()") == f"{shared.url}/feeder"


def test_a_redraw_keeps_the_scrolling_the_focus_and_the_selection(shared, look):
    shared.post("/orders", event("first", "kept"), login="shop:p")
    pages, before = look(shared, "default/orders"), []
    for page in pages:
        page.set_viewport_size(page.viewport_size | {"height": 300})
        link = producer_row(page, "shop").get_by_role("link")
        link.focus()
        # A request id, which the next refusal of its kind replaces.
        request_id = page.locator("#refusals tbody", has_text="kept").locator("td.wide a code").first
        request_id.evaluate("(code) => getSelection().selectAllChildren(code)")
        before.append((page.evaluate("getSelection().toString()"), link.bounding_box()["y"]))
    shared.post("/orders", event("second", "kept"), login="shop:p")
    (orders,) = shared.status("default/orders")["sources"]
    refused = next(each["refused"] for each in orders["producers"] if each["name"] == "shop")
    for page, (selected, top) in zip(pages, before, strict=True):
        expect(cell(producer_row(page, "shop"), "Refused")).to_have_text(str(refused))
        link = producer_row(page, "shop").get_by_role("link")
        expect(link).to_be_focused()
        assert selected
        assert page.evaluate("getSelection().toString()") == selected
        assert page.evaluate("scrollY") > 0
        assert link.bounding_box()["y"] == pytest.approx(top, abs=40)
        expect(page.locator("#age")).to_contain_text("Latest refusals held for")
        page.set_viewport_size(page.viewport_size | {"height": 700})


def test_parked_events_have_reasons_and_a_command_after_a_restart_too(tmp_path, sink, look):
    resources = [*broker("b"), trigger("t", "b", sink.url, delivery=NO_RETRY)]
    sink.answer = lambda received: 422 if received.id == "0" else 500
    with start_gateway(tmp_path, resources) as first:
        first.post_inside("/default/b", BATCH, batch_of(*range(3)))
        eventually(lambda: first.row_of("default/t")["parked"] == 3)
        first.terminate()
    with start_gateway(tmp_path, resources) as gateway:
        pages = look(gateway)
        for page in pages:
            expect(cell(trigger_row(page, "t"), "State")).to_have_text("parked")
            reasons = "the answer was 500 (2 events); the answer was 422 (1 event)"
            expect(problem(page, "default/t")).to_contain_text(reasons)
            assert_readable(page)
        # A click selects the command, and it stays selected while the figures around it change.
        pages[1].locator("#problems .command code").click()
        gateway.post_inside("/default/b", event("3"))
        for page in pages:
            expect(cell(trigger_row(page, "t"), "State")).to_have_text("failing")
        eventually(lambda: gateway.row_of("default/t")["parked"] == 4)
        sink.reset()
        expect(problem(pages[1], "default/t").last).to_contain_text("It has parked 4 events")
        program, *arguments = shlex.split(pages[1].evaluate("getSelection().toString()"))
        assert (program, run(*arguments).returncode, sorted(sink.ids)) == ("gateway", 0, list("0123"))
        for page in pages:
            expect(cell(trigger_row(page, "t"), "State")).to_have_text("ready")
            expect(page.locator("#problems")).to_contain_text("Nothing is known to be wrong")


def test_the_summary_leads_to_what_fails_among_500_sources(serve, sink, look):
    dead = f"http://127.0.0.1:{free_port()}"
    healthy = [each for number in range(498) for each in source(f"s{number}", sink.url, path=f"/{number}")]
    jwts = {"jwts": [{"name": "ci", "issuer": dead, "audience": "events", "claims": {"sub": "ci"}}]}
    gateway = serve(
        [
            *healthy,
            *source("z-sink", dead, path="/z"),
            *source("z-issuer", sink.url, path="/y", credentials=jwts),
        ]
    )
    assert gateway.post("/z").outcome[1] == "sink_unreachable"
    for page in look(gateway):
        expect(page.locator("#verdict")).to_have_text("2 problems")
        expect(problem(page, "default/z-issuer")).to_contain_text(f"issuer {dead} cannot be fetched")
        expect(problem(page, "default/z-issuer")).to_be_in_viewport()
        expect(page.locator("#sources .more")).to_contain_text("494 more not shown.")
        page.get_by_role("button", name="Show 44 more").click()
        expect(page.locator("#sources > .more")).to_contain_text("450 more not shown. Search to find them.")
        problem(page, "default/z-sink").get_by_role("link").click()
        expect(page.locator(".source")).to_have_count(1)
        expect(card(page, "default/z-sink").locator(".badge").first).to_have_text("failing")
        expect(card(page, "default/z-sink")).to_contain_text(
            re.compile(r"The last try at its sink failed.*refused.*\sago")
        )


def test_the_instances_own_faults_are_listed_and_counted(serve, sink, look, tmp_path):
    certificate, folder = trustme.CA().issue_cert("127.0.0.1"), tmp_path / "manifests"
    certificate.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "tls.pem")
    folder.mkdir()
    manifests.write(folder / "s.yaml", source("s", sink.url))
    gateway = serve(folder, "--tls-cert", pem, "--tls-key", pem)
    with socket.create_server(("127.0.0.1", gateway.internal_port)):
        pem.write_text("half written")
        manifests.write(folder / "s.yaml", source("s", sink.url, adapterOverrides={"public": False}))
        for number in range(10):
            (folder / f"bad-{number}.yaml").write_text("kind: [")
        pages = look(gateway)
        for page in pages:
            expect(page.locator("#verdict")).to_have_text("12 problems")
            expect(page.locator("#problems")).to_contain_text(f"Cannot use {pem}")
            expect(page.locator("#problems")).to_contain_text(f"port {gateway.internal_port}")
            expect(page.locator("#problems .more")).to_contain_text("4 more not shown.")
            expect(card(page, "default/s").locator(".badge").first).to_have_text("unreachable")
            assert_readable(page)
            page.locator("footer").scroll_into_view_if_needed()
            expect(page.get_by_role("status").get_by_text("A change is not in force")).to_be_in_viewport()
        assert "7 more changes are not in force." in gateway.status()["alerts"]


def test_figures_are_not_shown_as_live_once_the_gateway_stops(serve, sink, look):
    gateway = serve([each for name in "abcdef" for each in source(name, sink.url, path=f"/{name}")])
    pages = look(gateway)
    for page in pages:
        expect(page.locator("#verdict")).to_have_text("No problems")
        card(page, "default/f").locator("code").first.select_text()
        page.locator("footer").scroll_into_view_if_needed()
    gateway.kill()
    for page in pages:
        expect(page.get_by_role("status").get_by_text("does not answer")).to_be_in_viewport()
        expect(page.locator("#verdict")).to_have_text("Unknown")
        expect(page.locator("#age")).to_have_text(re.compile(r"^Updated ([2-9]|\d\d+)\s"))
        expect(page.locator("#age")).to_be_in_viewport()
        assert page.evaluate("[scrollY > 0, getSelection().toString()]") == [True, f"{gateway.url}/f"]


def test_the_demo_shows_the_address_at_which_its_broker_listens(tmp_path, look):
    port, admin_port, log = free_port(), free_port(), tmp_path / "demo.log"
    with running([*GATEWAY, "demo", "--port", port, "--admin-port", admin_port], admin_port, log) as process:
        for page in look(Program(process, admin_port, log)):
            address = urlsplit(card(page, "broker/default/default").locator("code").first.inner_text())
            with Wire(address.port) as wire:
                assert wire.post(address.path).status == 202
