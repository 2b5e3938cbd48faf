"""Authentication to a sink.

A `SinkAuthenticator` sends one sink's requests with its credentials. It takes a fixed header from the Plan,
or an access token from `OAuth2Tokens`, which gets each from `token_requests`. `signing` adds a Standard
Webhooks signature, and `echoes` keeps credentials out of dead letters.

A new Plan gives the `HttpSink` a new authenticator, and leaves its connections alone.
"""
