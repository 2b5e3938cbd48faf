import asyncio
from datetime import UTC, datetime

import pytest

from gateway.bounds.clock import Clock
from gateway.broker.schedules import Schedules
from gateway.control.resolver.kinds.table import parse
from gateway.control.resources.faults import InvalidManifest
from gateway.errors import Reason, Refusal
from gateway.telemetry.outputs import Telemetry
from gateway.values.cron import Cron
from tests.rigs.manifests import resource
from tests.support.plans import resolved


def ping(kind="PingSource", **spec):
    group = "sources.knative.dev/v1" if kind == "PingSource" else "sources.eventing.knative.dev/v1alpha1"
    return resource(group, kind, "p", spec={"sink": {"uri": "http://a.test"}, **spec})


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "ticks"),
    [
        ("*/20 * * * * *", None, "2031-02-03T04:05:06", ["2031-02-03T04:05:20", "2031-02-03T04:05:40"]),
        ("@hourly", None, "2031-02-03T04:00:00", ["2031-02-03T05:00:00"]),
        ("0 9 ? * MON", "Asia/Kolkata", "2031-02-03T04:05:06", ["2031-02-10T03:30:00"]),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", None, "2031-02-03T04:05:06", ["2031-02-04T00:00:00"]),
        ("0 0 */10 * MON", None, "2031-02-03T04:05:06", ["2031-02-10T00:00:00", "2031-02-11T00:00:00"]),
        # The clocks skip 02:30 in March, and show it twice in October.
        (
            "30 2 * * *",
            "Europe/Berlin",
            "2031-03-29T12:00:00",
            ["2031-03-30T01:00:00", "2031-03-31T00:30:00"],
        ),
        (
            "30 2 * * *",
            "Europe/Berlin",
            "2031-10-25T12:00:00",
            ["2031-10-26T00:30:00", "2031-10-27T01:30:00"],
        ),
        ("30 2 * * *", "Europe/Berlin", "2031-10-26T01:10:00", ["2031-10-27T01:30:00"]),
        (
            "0 30 2 * * *",
            "Europe/Berlin",
            "2031-03-29T12:00:00",
            ["2031-03-30T01:00:00", "2031-03-31T00:30:00"],
        ),
        (
            "0 30 2 * * *",
            "Europe/Berlin",
            "2031-10-25T12:00:00",
            ["2031-10-26T00:30:00", "2031-10-27T01:30:00"],
        ),
        (
            "10,20 30 2 * * *",
            "Europe/Berlin",
            "2031-03-29T12:00:00",
            ["2031-03-30T01:00:10", "2031-03-30T01:00:20", "2031-03-31T00:30:10"],
        ),
        # A schedule with no fixed hour follows the time that really passes.
        (
            "0 30 * * * *",
            "Europe/Berlin",
            "2031-10-26T00:00:00",
            ["2031-10-26T00:30:00", "2031-10-26T01:30:00"],
        ),
        ("* * * * * *", None, "2031-02-03T04:05:58.5", ["2031-02-03T04:05:59", "2031-02-03T04:06:00"]),
    ],
)
def test_ticks(schedule, zone, start, ticks):
    cron, moment = Cron(schedule, zone), datetime.fromisoformat(start).replace(tzinfo=UTC)
    assert [(moment := cron.next_after(moment)).isoformat()[:19] for _ in ticks] == ticks


@pytest.mark.parametrize(
    ("field", "days"),
    [("1/2", "Mon Wed Fri"), ("MON/2", "Mon Wed Fri"), ("2,1/3", "Mon Tue Thu"), ("*/3", "Wed Sat Sun")],
)
def test_a_step_in_the_days_of_the_week_ends_on_saturday(field, days):
    cron, moment = Cron(f"0 0 * * {field}", None), datetime(2031, 2, 2, 12, tzinfo=UTC)
    ticks = [(moment := cron.next_after(moment)).strftime("%a") for _ in range(6)]
    assert ticks == days.split() * 2


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"schedule": "@every 5s"}, "not valid, or never fires"),
        ({"schedule": "0 0 31 2 *"}, "not valid, or never fires"),
        ({"timezone": "../etc/passwd"}, "unknown time zone"),
        ({"data": "a", "dataBase64": "YQ=="}, "not both"),
        ({"timezone": "a/" * 400 + "b"}, "unknown time zone"),
        ({"contentType": "application/cloudevents+json"}, "envelope"),
        ({"dataBase64": "!"}, "not base64"),
        ({"contentType": "a\r\nb: c"}, "control character"),
    ],
)
def test_a_bad_schedule_is_refused(spec, message):
    with pytest.raises(InvalidManifest, match=message):
        parse(ping(**spec))


async def events_of(manifest, count, failures=0):
    now, sent, done = [1_000_000_000.0], [], asyncio.Event()

    def jump_ahead(seconds, callback):
        now[0] += seconds
        return asyncio.get_running_loop().call_soon(callback)

    class Sink:
        async def send(self, event, _context):
            sent.append(event)
            if len(sent) == count:
                done.set()
            if len(sent) <= failures:
                raise Refusal(Reason.SINK_UNREACHABLE, "down")

    schedules = Schedules(lambda: True, Telemetry(), Clock(wall=lambda: now[0], call_later=jump_ahead))
    async with asyncio.TaskGroup() as tasks:
        schedules.apply(resolved([manifest]).plan.schedules, lambda _: Sink(), tasks)
        await done.wait()
        schedules.apply((), None, tasks)
    return sent[:count]


async def test_the_id_follows_from_the_tick_so_a_retry_or_another_pod_repeats_it():
    manifest = ping(dataBase64="AP8=", contentType="a/b", ceOverrides={"extensions": {"team": "x"}})
    failed, retried, second = await events_of(manifest, 3, failures=1)
    assert failed == retried == (await events_of(manifest, 1))[0]
    assert (second.attributes.pop("id") != failed.attributes["id"], second.data) == (True, b"\x00\xff")
    assert second.attributes == {
        "specversion": "1.0",
        "type": "dev.knative.sources.ping",
        "source": "/apis/v1/namespaces/default/pingsources/p",
        "time": "2001-09-09T01:48:00Z",
        "datacontenttype": "a/b",
        "team": "x",
    }


@pytest.mark.parametrize(("data", "body"), [('{"a": 1.10}', b'{"a": 1.10}'), ("hello", b'{"body": "hello"}')])
async def test_a_cron_job_source_always_sends_a_json_object(data, body):
    (event,) = await events_of(ping("CronJobSource", data=data), 1)
    assert (event.attributes["type"], event.data) == ("dev.knative.cronjob.event", body)
