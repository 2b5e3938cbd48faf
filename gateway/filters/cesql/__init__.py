"""CloudEvents SQL 1.0, bounded in depth and in time."""
