"""Plain webhooks: how they are signed, and how one becomes an event. Nothing here does I/O.

`WebhookDecoder` makes the event. It fills each attribute from the first of its `templates` that finds a value
in the headers or, through `json_pointers`, in the body. `extensions` adds what TriggerMesh's WebhookSource
takes from the request, and `forms` reads bodies that are forms. `normalising` brings a time or a source into
its legal form, and `redelivery` says which requests are duplicates.

A `Provider` is a preset for one vendor: its templates, its `signing` scheme, and how it checks an endpoint.
Each is one module under `providers`.
"""
