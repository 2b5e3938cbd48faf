"""The PROXY protocol, with which a TCP load balancer reports the client's address at a connection's start.

`header` parses versions 1 and 2 without any I/O. `reader` takes one header off a socket, from a trusted proxy
only, and leaves what follows for TLS or HTTP.
"""
