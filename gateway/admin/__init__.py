"""The admin port: probes, metrics, the status page and parked events."""
