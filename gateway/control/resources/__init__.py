"""Typed models of the YAML that operators write. Nothing here does I/O.

Text becomes manifests, and each manifest is validated against the model of its kind. The result is an
immutable object, or an `InvalidManifest` that says where the fault is and never repeats a value. A model
checks only what one manifest can show: following a reference is the resolver's job.

The models are the one source of validation. The CRDs, the admission policy and the editors' schema are
generated from them, with their class names and the docstrings of their fields, so run `make crds` after a
change.
"""
