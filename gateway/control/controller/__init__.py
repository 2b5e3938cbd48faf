"""Runs the resolver for a cluster, and publishes the Plans and statuses that come out.

On any change, the `Reconciler` takes a Catalog from its watches and resolves all of it. It then writes only
what differs, in an order that makes a crash harmless: the reserved names before any Plan that uses them, and
the Plans before any status that says Ready. Every replica watches and resolves, but only the holder of the
Lease writes.

Whatever is slow runs beside that loop, so that it never delays a Plan: writing statuses, requesting the
ServiceAccount tokens that the last pass asked for, and following the broker pods' reports on their stores.
Each of these asks for another pass when it has news.
"""
