"""The Plan: all that an instance needs in order to run.

A Plan is immutable, and has every reference already followed. It holds no clear password of a producer. The
resolver makes one, and an instance swaps it in whole.

In a cluster it is divided between the edge pods and the broker pods, and each part travels as bytes in a
Secret. Pods of two versions read those during an upgrade, so the names of the fields are a stored format.
"""
