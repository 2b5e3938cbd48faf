"""The admin port: probes and metrics."""
