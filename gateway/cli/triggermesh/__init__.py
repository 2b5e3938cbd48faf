"""`memory-broker` and `redis-broker`, which stand in for TriggerMesh's programs of those names.

`commands` takes the originals' flags and starts an ordinary instance. `texts` follows their config file
wherever it is kept, `config` validates it, `planning` turns it into a Plan with one broker, and `following`
joins those steps into a feed.
"""
