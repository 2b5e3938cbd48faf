"""HTTP/1.1 on one connection.

A `Connection` owns the socket, the deadlines and the states. Its `Exchange` parses each request's head, calls
the handler and writes the response. The body stays unread until the handler asks a `BodyReader` for it, so a
request that is refused takes no memory. Each body that is read is charged to its source's share of a budget.
"""
