"""A function on functions-framework, at the port in its argument. It replies with the event that it saw.

It is an HTTP function, because the framework drops what a `cloud_event` function returns.
"""

import runpy
import sys

import functions_framework
from cloudevents.conversion import to_binary
from cloudevents.http import CloudEvent, from_http


@functions_framework.http
def handle(request):
    event = from_http(request.headers, request.get_data())
    if event.data.get("silent"):
        # This is how the framework responds for a `cloud_event` function.
        return "OK"
    attributes = {
        "id": f"re-{event['id']}",
        "source": "/function",
        "type": "answer",
        "subject": event["subject"],
        "datacontenttype": "application/json",
    }
    seen = {"subject": event["subject"], "millis": event["millis"], "data": event.data}
    headers, body = to_binary(CloudEvent(attributes, seen))
    return body, 200, headers


if __name__ == "__main__":
    sys.argv[1:] = ["--source", __file__, "--target", "handle", "--host", "127.0.0.1", "--port", sys.argv[1]]
    runpy.run_module("functions_framework", run_name="__main__")
