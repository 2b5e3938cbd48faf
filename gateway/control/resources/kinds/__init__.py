"""A model for each kind of object that the gateway reads.

The docstrings of the fields become the descriptions in the CRDs, so they are written for operators.
"""
