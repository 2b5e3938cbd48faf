"""The presets for vendors, one to a module.

To add a vendor, write a module with one `Provider`, as github.py does, add it to `PROVIDERS` in table.py, and
run `make crds`. The YAML model, the edge, `check` and `send --provider` all read that table.
"""
