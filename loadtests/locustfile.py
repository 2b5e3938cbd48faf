"""A realistic mix of producers for a gateway. Aim it at a deployment of your own:

    locust -f loadtests/locustfile.py --host https://events.example.com --path /orders \
        --login shop:secret --headless -u 20 -r 20 -t 60s --html report.html

Its events have the type loadtest.event, and they reach your sink.
"""

import base64
import json
import math
import random
import time
import uuid
from pathlib import Path

from locust import FastHttpUser, constant_throughput, events, task

SIZES = {200: 50, 1024: 40, 16 * 1024: 9, 200 * 1024: 1}
PHASE_SECONDS = 3

accepted_ids = []
started = {}


@events.init_command_line_parser.add_listener
def add_flags(parser):
    parser.add_argument("--path", default="/", help="The source's path")
    parser.add_argument(
        "--login", action="append", default=[], is_secret=True, help="USER:PASSWORD; repeatable"
    )
    parser.add_argument("--wrong-passwords", action="store_true", help="Add a phase that expects 401")
    parser.add_argument("--over-limit", action="store_true", help="Add a phase that expects 429")
    parser.add_argument("--accepted-ids", default="", help="A file for the id of every accepted event")


@events.test_start.add_listener
def start_clock(**_):
    started["at"] = time.monotonic()


@events.quitting.add_listener
def finish(environment, **_):
    options, stats = environment.parsed_options, environment.stats
    if options.accepted_ids:
        Path(options.accepted_ids).write_text("\n".join(accepted_ids))
    for wanted, name in (
        (options.wrong_passwords, "wrong password"),
        (options.over_limit, "after Retry-After"),
    ):
        if wanted and not stats.get(name, "POST").num_requests:
            print(f"No request of the kind {name!r} was made. Run for longer, or with more users.")
            environment.process_exit_code = 1


def new_event(size):
    attributes = {
        "specversion": "1.0",
        "id": str(uuid.uuid4()),
        "source": "/loadtest",
        "type": "loadtest.event",
    }
    return attributes, {"padding": "x" * size}


def usual_size():
    return random.choices(list(SIZES), list(SIZES.values()))[0]


class Producer(FastHttpUser):
    """Goes round the phases: the usual mix twice, then those that were asked for."""

    wait_time = constant_throughput(10)

    def on_start(self):
        self.options = options = self.environment.parsed_options
        self.login = random.choice(options.login) if options.login else None
        self.phases = [self.usual_mix] * 2
        self.phases += [self.wrong_password] * options.wrong_passwords + [
            self.over_limit
        ] * options.over_limit

    @task
    def act(self):
        elapsed = time.monotonic() - started["at"]
        # Locust can kill a request that starts just as the run ends, and its event would go uncounted.
        if elapsed < (self.options.run_time or math.inf) - 1:
            self.phases[int(elapsed / PHASE_SECONDS) % len(self.phases)]()

    def usual_mix(self):
        random.choices([self.binary, self.structured, self.batch], [70, 25, 5])[0]()

    def binary(self, name="binary", size=None, **how):
        attributes, data = new_event(size or usual_size())
        headers = {f"ce-{key}": value for key, value in attributes.items()}
        return self.post(name, "application/json", data, [attributes["id"]], headers, **how)

    def structured(self):
        attributes, data = new_event(usual_size())
        self.post(
            "structured", "application/cloudevents+json", {**attributes, "data": data}, [attributes["id"]]
        )

    def batch(self):
        batch = [{**attributes, "data": data} for attributes, data in map(new_event, [200] * 10)]
        self.post("batch", "application/cloudevents-batch+json", batch, [event["id"] for event in batch])

    def wrong_password(self):
        # Always the same one, like a producer that missed a rotation: this locks nobody out.
        user = (self.login or "nobody").partition(":")[0]
        self.binary("wrong password", login=f"{user}:not-the-password", expect=401)

    def over_limit(self):
        for _ in range(200):
            if wait := self.binary("over the limit", size=200):
                time.sleep(wait)
                self.binary("after Retry-After", size=200)
                return

    def post(self, name, content_type, body, ids, headers=None, login=None, expect=None):
        """Returns the seconds to wait after a 429."""
        headers = {**(headers or {}), "content-type": content_type}
        if login := login or self.login:
            headers["authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
        request = {"data": json.dumps(body), "headers": headers, "name": name, "catch_response": True}
        with self.client.post(self.options.path, **request) as response:
            status = response.status_code
            accepted = 200 <= status < 300
            if accepted:
                accepted_ids.extend(ids)
            if status == 429 and self.options.over_limit:
                wait = response.headers.get("retry-after", "")
                if wait.isdigit() and 1 <= int(wait) <= 60:
                    response.success()
                    return int(wait)
                response.failure(f"429 with a Retry-After of {wait!r}")
            elif status == expect or (accepted and expect is None):
                response.success()
            else:
                response.failure(f"status {status}")
        return None
