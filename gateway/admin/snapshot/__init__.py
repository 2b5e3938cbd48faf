"""Works out what the status page shows, from the running parts of one instance.

Nothing here runs on the path of an event. For each request of the page, `SnapshotBuilder` reads what the
edge, the brokers and telemetry keep anyway, and joins one `PageSection` for each part of the page. A section
has figures and problems, and the problems of all sections make the summary at the top.

Sources, triggers and schedules each subclass `ResourceRow`, and `list_resources` searches and ranks them in
turns of the event loop. Refusals and the trail are copied instead, and searched in a thread.
"""
