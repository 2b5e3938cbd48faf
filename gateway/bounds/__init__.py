"""Limits on memory and time, so that no source, trigger or client can take what the others need.

Each idea is built once, here, and knows nothing of events:

- To share out bytes or places, use a `Budget`. To limit a table, use a `BoundedDict`.
- To limit a rate, use a `TokenBucket`.
- To keep one task's long work from holding the event loop, use a `Turn`. To keep many tasks from piling work
  into one turn of it, use a `TurnQuota`.
- To wait or to measure an age, take a `Clock`, which a test can move by hand.
"""
