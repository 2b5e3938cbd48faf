"""Resolves the store of a broker or channel.

A hub's kind returns a `WantedStore`. That gathers the ConfigMap, the Secret and the annotations, and has the
store class in `gateway.stores` turn them into its part of the Plan. Kinds that keep their settings elsewhere
subclass it, and translate them into those of a ConfigMap, so each setting is checked in one place.
"""
