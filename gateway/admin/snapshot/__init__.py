"""Gathers what the status page shows, from all the parts of one instance.

`builder` makes one snapshot for each request. The edge and the brokers describe their own resources, and
`schedules` describes the rest. Each of them also returns its problems, which `summary` puts in one list.
All of it is worked out when the page asks, from counts and facts that are kept anyway.
"""
