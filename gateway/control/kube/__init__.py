"""A small client for the Kubernetes API, which works on plain JSON and knows none of the gateway's kinds.

Every request goes through one `Api`, which gives it a time limit and turns any failure into `ApiError`.
Objects are read from an `Informer`, which keeps a collection in memory by list and watch. It retries by
itself, keeps the last objects meanwhile, and says whether they are current. A `Lease` elects the one
replica that writes, and a `WatchedSecret` keeps a value that all replicas read.
"""
