"""Brokers: an event is stored, and then delivered at least once to every trigger that matches it."""
