"""A pipeline to start from: it wraps the bundled one, and drops its least certain answers."""

from simbench import Estimate, OctScan
from simbench.perception.fast import Fast


class MyPipeline(Fast):
    """To start from nothing, extend `simbench.Pipeline` and set `latency_budget_ms`."""

    def perceive(self, scan: OctScan) -> Estimate:
        # scan.pixels is uint8 (B-scan, depth, A-scan); scan.layout says when and where each is.
        estimate = super().perceive(scan)
        if estimate.sigma_mm is not None and estimate.sigma_mm > 0.018:
            return Estimate(scan.capture_ns, reason="too uncertain")
        return estimate
