"""Sends one event to each URL with Azure's publisher. Reads [{url, key}], and prints "sent" or the error."""

import json
import sys

from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import HttpResponseError
from azure.core.messaging import CloudEvent
from azure.eventgrid import EventGridPublisherClient


def outcome_of_sending(url, key):
    client = EventGridPublisherClient(url, AzureKeyCredential(key), retry_total=0)
    try:
        client.send(CloudEvent(source="/shop", type="order.created", id="e1", data={"city": "Köln"}))
    except HttpResponseError as error:
        return f"raised on {error.status_code}"
    return "sent"


print(json.dumps([outcome_of_sending(**each) for each in json.load(sys.stdin)]))
