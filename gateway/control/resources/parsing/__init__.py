"""Gets from YAML text to validated objects.

`documents` cuts a file into manifests that know their lines, once `structure` has found the text safe to
load. `manifests` then picks each one's model, and validates it.
"""
