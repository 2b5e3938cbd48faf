"""A small client for the Kubernetes API, which works on plain JSON.

`api` makes the requests. On top of it, `informer` keeps a collection current in memory, `discovery` finds
the collection of a kind, `lease` elects a leader, and `watched_secret` keeps a value in a Secret. Nothing
here knows the gateway's own kinds.
"""
