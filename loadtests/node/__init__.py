"""`make node-test`: the chart on a cluster that runs pods, under traffic from a sender that never retries.

Each scenario gets a namespace of its own. One pod there runs `peer.py`, which is both the producer and the
subscriber, and reports every request to the ledger on this machine. This side needs only kubectl and helm,
and git for the released chart.
"""
