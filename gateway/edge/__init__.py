"""The public side: from a request to events that a sink has taken."""
