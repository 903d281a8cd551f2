"""A receipt of smoke's results, and what it proves today."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from gpu_env.checks.cuda.tools import OF_TOOLS
from gpu_env.model.finding import Finding, any_failed
from gpu_env.model.wording import counted, listed


@dataclass(frozen=True)
class Conditions:
    """All that a proof depends on."""

    driver: str | None
    gpus: list[str]
    libraries: Mapping[str, str]
    """The SHA256 of each, as installed."""
    changed_files: list[str]
    host_libraries: Mapping[str, str]
    """The size and time of each library of the host's that computed: its OpenCL drivers."""


@dataclass(frozen=True)
class Receipt:
    host: str
    time: str
    conditions: Conditions
    findings: tuple[Finding, ...]
    whole: list[str]
    """The devices that computed in a run of all checks."""


def computing_devices(findings: Iterable[Finding], types: tuple[str, ...]) -> list[str]:
    """The devices of these types on which a check passed."""
    passed = (f for f in findings if f.status == "pass" and f.device_type in types)
    return list(dict.fromkeys(finding.device or "" for finding in passed))


def updated(old: Receipt | None, new: Receipt, *, partial: bool) -> Receipt:
    """A run that left something out replaces only the results that it has itself."""
    if old is None or difference(old.conditions, new.conditions):
        return new
    skipped_a_device = any(_unfinished(new.findings))
    if not partial and not skipped_a_device and (new.whole or any_failed(new.findings)):
        return new
    fresh = {(f.id, f.device) for f in new.findings if f.status != "skip"}
    kept = [f for f in old.findings if (f.id, f.device) not in fresh and f.status != "warn"]
    if computing_devices(new.findings, ("gpu",)):
        kept = [finding for finding in kept if not finding.id.startswith("driver-")]
    held = {(f.id, f.device) for f in kept}
    findings = (*kept, *(f for f in new.findings if (f.id, f.device) not in held))
    return replace(new, findings=findings, whole=list(dict.fromkeys([*old.whole, *new.whole])))


def difference(then: Conditions, now: Conditions) -> str | None:
    if then.driver != now.driver:
        return f"the driver has changed from {then.driver or 'none'} to {now.driver or 'none'}"
    # Sets, since a scheduler shows each job only the GPUs that it was given.
    if set(then.gpus) != set(now.gpus):
        before, after = (listed(dict.fromkeys(c.gpus)) or "none" for c in (then, now))
        return f"the GPU has changed from {before} to {after}"
    paths = {path for path, _ in then.libraries.items() ^ now.libraries.items()}
    paths |= {path for path, _ in then.host_libraries.items() - now.host_libraries.items()}
    paths |= set(then.changed_files) ^ set(now.changed_files)
    return f"{_files(sorted(paths))} changed" if paths else None


def state(receipt: Receipt, now: Conditions, *, cpu_kind: bool) -> tuple[str, str]:
    """One of "proven", "failed", "unproven" and "stale", and why."""
    day, findings = receipt.time[:10], receipt.findings
    failed = [f"{f.id} on {f.device}" if f.device else f.id for f in findings if f.status == "fail"]
    gpus, cpus = (computing_devices(findings, (type,)) for type in ("gpu", "cpu"))
    if not (failed or gpus or cpus):
        return "unproven", f"nothing computed in the smoke run of {day}"
    if change := difference(receipt.conditions, now):
        return "stale", f"{change} since {day}; run `gpu-env smoke`"
    if failed:
        return "failed", f"{listed(dict.fromkeys(failed))} failed on {day}"
    if now.changed_files:
        return "stale", f"{_files(now.changed_files)} changed; run `gpu-env verify --repair`"

    unfinished = _unfinished(findings)
    proven = [d for d in (cpus if cpu_kind else gpus) if d in receipt.whole and d not in unfinished]
    if cpus and not gpus:
        reason = f"computed on the CPU {listed(cpus)} on {day}, which proves nothing about a GPU"
        if proven or not cpu_kind:
            return "proven" if proven else "unproven", reason
    if not proven:
        ran = dict.fromkeys(f.id for f in findings if f.status == "pass" and f.device)
        return "unproven", f"only {listed(ran)} ran, on {listed(gpus or cpus)}; run `gpu-env smoke`"
    others = len(now.gpus) - len(proven)
    rest = f"; not shown on {counted(others, 'other GPU')}" if others > 0 else ""
    return "proven", f"computed on {listed(proven)} on {day}{rest}"


def _unfinished(findings: Iterable[Finding]) -> set[str | None]:
    """The devices on which a check was skipped. A GPU computes even where a tool is forbidden."""
    return {f.device for f in findings if f.status == "skip" and f.id not in OF_TOOLS}


def _files(paths: list[str]) -> str:
    more = len(paths) - 1
    return f"{paths[0]} and {counted(more, 'more file')} have" if more else f"{paths[0]} has"
