"""Typed models of the YAML that operators write: the one source of validation."""
