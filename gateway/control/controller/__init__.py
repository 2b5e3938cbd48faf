"""Runs the resolver for a cluster, and publishes the Plans and statuses that come out.

`view` watches the cluster and makes a Catalog of it, with the help of `watched`, `referenced` and
`sink_kinds`. On any change, `reconciler` resolves the whole Catalog, and `publisher` writes the Plans that
differ, once `reserved_names` has stored their Kafka names. `statuses` then writes each resource's status,
which `conditions` renders. Every replica watches and resolves, but only the holder of the Lease writes.

`store_watch` follows the broker pods' reports on their stores, and `store_states` adds those to the statuses.

Beside the loop, `token_keeper` gets the ServiceAccount tokens that the last pass asked for. `token_ledger`
holds them and says which are due, and `token_issuer` talks to the API server.
"""
