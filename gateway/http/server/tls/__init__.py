"""TLS for the public port. `certificate` keeps the current certificate loaded, for each new handshake."""
