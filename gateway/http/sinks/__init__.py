"""Sends events on, to a source's sink or a trigger's subscriber.

`sink` defines the interface, which a broker in this process implements too. The rest is the HTTP client.
`SinkClient` makes an `HttpSink` for each URL. That builds requests and passes them to its `Pool`, which
reuses a `SinkConnection` or has the `Dialer` open one to an address that `lookup` finds and
`networks` allows. `auth` adds the credentials that a sink asks for.

The client is our own, on the httptools parser, because general HTTP clients cost more than all the rest of an
event's path.
"""
