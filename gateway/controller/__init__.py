"""The reconciler of a cluster: watches fill a cache, `resolve` runs, and only what differs is written."""
