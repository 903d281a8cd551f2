"""The nodes whose GPUs are slower than the same model on other nodes."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from gpu_env.checks.health.judge import SPEEDS
from gpu_env.fleet.records import Node
from gpu_env.model.finding import Finding
from gpu_env.model.steps import lead, ours


def with_slow_nodes(nodes: Sequence[Node]) -> list[Node]:
    rates: dict[tuple[str, str], list[tuple[str, Finding, float]]] = {}
    for node in nodes:
        for found in filter(_is_comparable, node.findings):
            model = (found.device or "").rpartition(" (GPU ")[0]
            rate = found.measurements[SPEEDS[found.id].measurement]
            rates.setdefault((found.id, model), []).append((node.name, found, rate))
    slow: dict[str, list[Finding]] = {}
    for (id, _), alike in rates.items():
        speed, usual = SPEEDS[id], median(rate for _, _, rate in alike)
        if len({name for name, _, _ in alike}) < 2:
            continue
        if len(alike) == 2:  # Their median would hide half of the difference.
            usual = max(rate for _, _, rate in alike)
        for name, found, rate in alike:
            if rate < speed.least_of_peers * usual:
                summary = (
                    f"{found.device} is slower than its peers: {speed.work} runs at "
                    f"{speed.shown(rate)}, and theirs at {speed.shown(usual)}"
                )
                fix = lead("on that node,", ours("smoke", "--health", "--verbose"))
                shares = {"ratio": rate / usual}
                finding = Finding("node-slow", "warn", summary, fix, measurements=shares)
                slow.setdefault(name, []).append(finding)
    return [replace(node, findings=(*node.findings, *slow.get(node.name, ()))) for node in nodes]


def _is_comparable(found: Finding) -> bool:
    """A GPU that is busy or partitioned is neither slow nor a measure for others."""
    is_measured = found.id in SPEEDS and SPEEDS[found.id].measurement in found.measurements
    return is_measured and found.status != "skip" and not found.measurements.get("shared")
