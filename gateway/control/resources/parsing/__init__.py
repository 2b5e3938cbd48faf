"""Turns YAML text into validated objects, in two steps.

`read_documents` cuts a file into manifests that know their lines. `parse_manifest` picks a manifest's model
and validates it. Objects from a cluster take only the second step, so they mean the same as in a file.
"""
