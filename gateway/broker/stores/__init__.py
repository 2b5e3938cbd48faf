"""Stores. Each is a log of records, with a position for each trigger and a second log for parked events."""
