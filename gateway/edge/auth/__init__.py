"""Who may send: checking credentials cheaply, in even time, and not without end."""
