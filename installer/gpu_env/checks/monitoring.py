"""Findings for the tools that watch a cluster: a reason to drain, and Prometheus' text format."""

import re
from collections.abc import Sequence
from pathlib import Path

from gpu_env.model.finding import Finding, Status
from gpu_env.system.files import make_folders, write_text

_LONGEST_REASON = 200
_WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "skip", "pass")


def drain_reason(findings: Sequence[Finding]) -> str | None:
    """One short line, or None where nothing failed."""
    failed = [finding for finding in findings if finding.status == "fail"]
    if not failed:
        return None
    line = " ".join(f"gpu-env: {failed[0].id}: {failed[0].summary}".split())
    more = f" (and {len(failed) - 1} more)" if failed[1:] else ""
    return line[: _LONGEST_REASON - len(more)] + more


def write_prometheus(path: Path, name: str, findings: Sequence[Finding], code: int) -> None:
    """The file is replaced by one rename, so a collector never reads half of it."""
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry = CollectorRegistry()
    gauges: dict[str, Gauge] = {}

    def gauge(metric: str, text: str, **labels: str) -> Gauge:
        metric = re.sub(r"[^a-z0-9]", "_", f"gpu_env_{metric}")
        if metric not in gauges:
            gauges[metric] = Gauge(metric, text, ["env", *labels], registry=registry)
        return gauges[metric].labels(env=name, **labels)

    gauge("smoke_exit_code", "0 if it passed, 1 if it failed, 5 if nothing computed").set(code)
    gauge("smoke_timestamp_seconds", "When smoke ended").set_to_current_time()
    statuses: dict[tuple[str, str], set[Status]] = {}
    for finding in findings:
        device = finding.device or ""
        statuses.setdefault((finding.id, device), set()).add(finding.status)
        for key, value in finding.measurements.items():
            gauge(f"{finding.id}_{key}", f"Measured by {finding.id}", device=device).set(value)
    for (check, device), seen in statuses.items():
        worst = min(seen, key=_WORST_FIRST.index)
        for status in _WORST_FIRST:
            labels = {"check": check, "device": device, "status": status}
            gauge("check_status", "1 for the status that a check has", **labels).set(
                status == worst
            )
    make_folders(path.parent)
    write_text(path.resolve(), generate_latest(registry).decode())
