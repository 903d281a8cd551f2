"""The short form of checks: a line for what passed, and one for each reason that some did not run.

A line that stands for several checks is a finding with an empty id.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gpu_env.model.finding import Finding
from gpu_env.model.steps import Steps
from gpu_env.model.wording import listed

ChecksByDevice = dict[str | None, list[str]]


def folded(findings: Sequence[Finding]) -> list[Finding]:
    """The passes, then all that must be read whole, then what did not run."""
    passes, whole = [], []
    skips: dict[tuple[str, Steps], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.status == "skip":
            reason = finding.shared_reason or finding.summary.removeprefix(f"{finding.device}: ")
            skips[reason, finding.steps].append(finding)
        elif finding.status == "pass" and not finding.is_notable:
            passes.append(finding)
        else:
            whole.append(finding)
    if len(passes) > 1:
        passes = [_passed(passes, findings)]
    return [*passes, *whole, *(_skipped(alike, reason) for (reason, _), alike in skips.items())]


def _passed(passes: Sequence[Finding], findings: Sequence[Finding]) -> Finding:
    """A check such as `load` has a finding for each part, and may have passed for only some."""
    parts = Counter((finding.device, finding.id) for finding in findings)
    passed = Counter((finding.device, finding.id) for finding in passes)
    checks: ChecksByDevice = defaultdict(list)
    for (device, id), count in passed.items():
        total = parts[device, id]
        checks[device].append(id if count == total else f"{id} ({count} of {total})")
    phrases = _on_devices(checks)
    if None in checks:
        phrases.insert(0, f"{listed(checks[None])} (no GPU needed)")
    return Finding("", "pass", "; ".join(phrases))


def _skipped(alike: Sequence[Finding], reason: str) -> Finding:
    if len(alike) == 1:
        return alike[0]
    checks: ChecksByDevice = defaultdict(list)
    for device, id in dict.fromkeys((finding.device, finding.id) for finding in alike):
        checks[device].append(id)
    phrases = _on_devices(checks)
    if None in checks:
        phrases.append(listed(checks[None]))
    summary = f"{'; '.join(phrases)} did not run: {reason.removeprefix('did not run: ')}"
    return Finding("", "skip", summary, alike[0].steps)


def _on_devices(checks: ChecksByDevice) -> list[str]:
    """Devices that have the same checks share a phrase."""
    devices: dict[str, list[str]] = defaultdict(list)
    for device, ids in checks.items():
        if device:
            devices[listed(ids)].append(device)
    return [f"{ids} on {listed(names)}" for ids, names in devices.items()]
