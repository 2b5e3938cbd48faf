"""HTTP/1.1 on one connection.

`connection` owns the socket, the deadlines and the connection's states. `exchange` runs each request on it:
it parses the request line and headers with `head`, calls the handler and writes the response. The handler
reads the body with `body` only after it has admitted the request. `unverified` holds a signed body until its
signature is checked. `other_protocols` names what a client speaks when that is not HTTP/1.1.
"""
