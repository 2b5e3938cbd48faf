"""`make bench`: the gateway beside its peers, each on one core, in one run."""
