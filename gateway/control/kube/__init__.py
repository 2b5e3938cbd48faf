"""A small client for the Kubernetes API, which works on plain JSON and knows none of the gateway's kinds.

Every request goes through one `Api`, which gives it a time limit and turns any failure into `ApiError`.
Objects are read from an `Informer`, which keeps a collection in memory by list and watch. It retries by
itself, keeps the last objects meanwhile, and says whether they are current. Writes to a `Lease` or a
`WatchedSecret` carry the version that was last seen, so of two replicas that race, only one succeeds.
"""
