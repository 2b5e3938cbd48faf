"""Turns resources into a Plan, and gives each resource a status.

The resolver is pure: it reads a `Catalog` of objects that a feed has already loaded, and does no I/O. That
is why files and clusters give the same result.

Start reading at `driver.resolve`. Each pass has three parts:

1. Each route, stream, topic and group is given to one resource, Ready or not. `Holdings` carries that from
   one pass to the next.
2. Each resource's kind resolves it, with its sinks and its store. That happens inside a boundary, which turns
   any exception into a status and a closed route.
3. In a cluster, the results are fitted into the Plan's Secret.

So a fault in one resource affects only that resource and those that refer to it.

A *hub* is a broker or a channel. A *closed* resource stays in the Plan but does not run: its route gives 503,
and its backlog is kept.
"""
