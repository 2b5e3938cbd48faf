"""Which events a trigger takes: the dialects of the Subscriptions API, and CloudEvents SQL."""
