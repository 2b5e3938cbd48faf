"""A model for each kind of object that the gateway reads.

A kind that the gateway runs is a `ServedObject`, which refuses unknown keys, and has a row in the resolver's
table of kinds. The others are read only as far as they matter here. The docstrings of the fields become the
descriptions in the CRDs, so they are written for operators.
"""
