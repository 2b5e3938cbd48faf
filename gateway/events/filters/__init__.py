"""Checks on events that users configure. Each is compiled once, and its cost for an event is bounded.

`dialects` compiles the filters of a trigger, or a producer's `allow`, to a function of an event. One dialect
is CloudEvents SQL, in `cesql`. `index` finds which of a broker's triggers match an event, without trying
each. `schemas` checks an event's data against a JSON Schema.
"""
