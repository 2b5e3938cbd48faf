"""The kinds of resource that the gateway runs.

Each is a subclass of `Kind` with a row in the table `KINDS`, which the driver, the file feed, the controller
and the CRD generator all read. So a new kind needs no change elsewhere. Most build on one of three bases:
`HttpSourceKind` takes requests, `HubKind` stores events, and `HubReaderKind` delivers a hub's events.
"""
