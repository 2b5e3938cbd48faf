"""The one bound on the memory of all brokers in a process.

`limits` has the numbers, and makes one of each budget. Triggers share theirs through a `fair_budget`, so
that stalled triggers cannot starve a healthy one. Short-lived work, whose size shows only as it goes on,
takes turns at a `byte_budget`. A `reply_room` claims from two of those.
"""
