"""Admission control: how an overloaded instance shares out what it has.

`connection_table` bounds the open connections, and `pacer` bounds the time that piled-up work takes from
other requests. `clients` works out the client address that limits and logs go by.
"""
