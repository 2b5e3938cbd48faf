"""The kinds of resource that the gateway runs.

`table` lists them, and `gateway.control.resolver.kinds.kind` says what each must provide. Kinds that differ only
a little share a module.
"""
