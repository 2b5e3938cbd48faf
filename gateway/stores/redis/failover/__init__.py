"""Keeps a Redis client connected to the primary through a failover. The store and the shared state use it.

`primary` reconnects a client when its server is no longer the primary. Behind one address, the new
connections reach the new primary by themselves. With `sentinels`, they first ask where it is.
"""
