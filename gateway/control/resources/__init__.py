"""Typed models of the YAML that operators write. They are the one source of validation, and of the CRDs.

`model` has what every object has in common. `kinds` has a model for each kind, built from the parts beside
this file, such as `destination` and `credentials`. `parsing` gets from text to those models, and `faults`
phrases each error for the person who wrote the YAML. Following a reference is the resolver's job.
"""
