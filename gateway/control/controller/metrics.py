"""The controller's metrics."""

from prometheus_client import Counter, Gauge

from gateway.telemetry.metrics import new_registry


class ControllerMetrics:
    def __init__(self) -> None:
        self.registry = registry = new_registry()
        self.leader = Gauge("gateway_controller_leader", "1 while this replica leads.", registry=registry)
        self.behind = Gauge(
            "gateway_controller_behind", "1 while a watch or a write of the Plan fails.", registry=registry
        )
        self.namespace_unreadable = Gauge(
            "gateway_controller_namespace_unreadable",
            "1 while a watched namespace cannot be read.",
            # Prometheus gives the label `namespace` to the pod's own.
            ["watched_namespace"],
            registry=registry,
        )
        self.resources = Gauge(
            "gateway_controller_resources", "Resources by readiness.", ["kind", "ready"], registry=registry
        )
        self.plan_bytes = Gauge(
            "gateway_controller_plan_bytes", "The Plan's size as JSON.", ["plan"], registry=registry
        )
        self.writes = Counter(
            "gateway_controller_writes_total", "Writes, but for the Lease's.", ["object"], registry=registry
        )
        self.write_failures = Counter(
            "gateway_controller_write_failures_total", "Writes that failed.", ["object"], registry=registry
        )
