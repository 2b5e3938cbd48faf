"""From YAML to a Plan."""
