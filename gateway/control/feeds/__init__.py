"""Where an instance gets its Plans.

A feed is a stream of Plans. When the latest configuration cannot be used it yields `Stale`, and an earlier
version stays in force.

`FileFeed` runs the resolver itself. It polls the manifest files, waits until a change has settled, and keeps
the last good version of whatever turns invalid. The resolver's `Holdings` are saved in the data folder, so
that each route and topic has the same holder after a restart.

`ClusterFeed` only follows the Secret in which the controller publishes a Plan, so a pod needs neither the
resolver nor access to users' Secrets. In return, a broker pod reports whether its stores work.
"""
