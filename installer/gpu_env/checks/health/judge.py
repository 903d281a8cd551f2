"""From one GPU's readings to findings. Each speed is held against that GPU's own limit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpu_env.checks.health import BANDWIDTH, COUNT, ECC, LINK, MEMORY, PCIE, PRODUCT, ROWS, THROTTLE
from gpu_env.checks.health.readings import Began, Measured, NotMeasured, Reading, UnderLoad
from gpu_env.checks.health.status import Status
from gpu_env.model.finding import Finding
from gpu_env.model.steps import tell_the_admin
from gpu_env.model.wording import counted, listed, size


@dataclass(frozen=True)
class Speed:
    work: str
    measurement: str
    unit: str
    scale: float
    least: float
    """The share of the limit below which it fails."""
    least_of_peers: float
    """The share of other nodes' speed below which `fleet` names it."""

    def shown(self, rate: float) -> str:
        return f"{rate / self.scale:,.1f} {self.unit}"


SPEEDS = {
    BANDWIDTH: Speed("a copy within the GPU", "bytes_per_second", "GB/s", 1e9, 0.55, 0.9),
    PRODUCT: Speed("an FP32 matrix product", "flops", "TFLOP/s", 1e12, 0.45, 0.85),
    LINK: Speed("a copy from the host", "bytes_per_second", "GB/s", 1e9, 0.4, 0.7),
}
_LEAST_CLOCK = 0.65
_BUSY_PERCENT = 10
_POWER_CAP, _SLOWDOWN, _HOT = 0x4, 0x8, 0x20
_HARDWARE_EVENTS = {0x40: "heat", 0x80: "the power supply", _SLOWDOWN: "heat or power"}
LOST_FIX = tell_the_admin("drain the node, and look for `Xid` in `dmesg`")
_REPLACE = tell_the_admin("this GPU is faulty; drain the node, and see `nvidia-smi -q`")
_RESET = tell_the_admin("drain the node, and reset this GPU or reboot")
_SLOW = tell_the_admin("check this GPU's cooling, power limit and clocks with `nvidia-smi -q`")
_RESEAT = tell_the_admin("check this GPU's slot, riser and PCIe settings")


@dataclass(frozen=True)
class _Seen:
    before: Status | None
    after: Status | None
    loaded: Mapping[str, Status]

    @property
    def company(self) -> str | None:
        """Why it may be slow through no fault of its own."""
        before = self.before or Status()
        if before.is_partitioned:
            return "it is partitioned"
        has_come = any((status.processes or 0) > 1 for status in self.loaded.values())
        if before.processes or has_come or before.busy_percent >= _BUSY_PERCENT:
            return "another program is using it"
        if before.processes is None:
            return "NVML does not tell who else uses it"
        return "it drives a screen" if before.has_screen else None


def findings(ids: Sequence[str], readings: Sequence[Reading], death: str | None) -> list[Finding]:
    """`death` says how the child ended, where that was too soon."""
    statuses = [reading for reading in readings if isinstance(reading, Status)]
    loaded = {r.id: r.status for r in readings if isinstance(r, UnderLoad)}
    seen = _Seen(next(iter(statuses), None), next(reversed(statuses), None), loaded)
    latest = {r.id: r for r in readings if isinstance(r, Began | Measured | NotMeasured)}
    stopped = f"the measuring {death}"
    if any(status.is_lost for status in statuses):
        lost = Finding(COUNT, "fail", "the driver has lost this GPU", LOST_FIX)
        return [lost, *(_skip(id, f"see {COUNT}") for id in ids)]
    found = []
    for id in ids:
        reading = latest.get(id)
        if id in _OF_STATUS and seen.after:
            found.append(_OF_STATUS[id](seen.after, seen))
        elif id in _OF_STATUS:
            found.append(_skip(id, "NVML does not answer for this GPU"))
        elif isinstance(reading, Measured):
            found.append(_memory(reading) if id == MEMORY else _speed(reading, seen))
        elif isinstance(reading, NotMeasured) and reading.is_fault:
            found.append(Finding(id, "fail", reading.reason, _REPLACE))
        elif isinstance(reading, Began) and not seen.company:
            found.append(Finding(id, "fail", stopped, _RESET))
        else:
            found.append(_skip(id, reading.reason if isinstance(reading, NotMeasured) else stopped))
    return found


def _skip(id: str, reason: str) -> Finding:
    return Finding(id, "skip", f"did not run: {reason}")


def _speed(reading: Measured, seen: _Seen) -> Finding:
    id, speed = reading.id, SPEEDS[reading.id]
    status = seen.loaded.get(id, Status())
    summary = f"{speed.work} runs at {speed.shown(reading.amount)}"
    measurements = {speed.measurement: reading.amount}
    limits = {
        BANDWIDTH: status.memory_limit,
        PRODUCT: status.product_limit,
        LINK: status.link_limit,
    }
    if not (limit := limits[id]):
        summary += "; it is not judged, since NVML gives no limit"
        return Finding(id, "skip", summary, measurements=measurements)
    share, least = reading.amount / limit, speed.least
    summary += f", {share:.0%} of its limit of {speed.shown(limit)}"
    measurements |= {f"limit_{speed.measurement}": limit, "shared": int(bool(seen.company))}
    if id == PRODUCT and _is_at_its_usual_power(status):
        least *= _clock_share(status) or 1
    finding = Finding(id, "pass", summary, measurements=measurements, is_notable=True)
    if share >= least:
        return finding
    if seen.company:
        return replace(finding, status="skip", summary=f"{summary}; not judged, as {seen.company}")
    fix = _RESEAT if id == LINK else _SLOW
    return replace(finding, status="fail", summary=f"{summary}, and needs {least:.0%}", fix=fix)


def _is_at_its_usual_power(status: Status) -> bool:
    """A small card, such as a T4, never reaches its top clock under load."""
    events = status.clock_events or 0
    return bool(events & _POWER_CAP) and not events & _HOT and not _is_power_lowered(status)


def _is_power_lowered(status: Status) -> bool:
    return 0 < (status.power_limit_mw or 0) < (status.usual_power_limit_mw or 0)


def _clock_share(status: Status) -> float | None:
    return status.mhz / status.top_mhz if status.mhz and status.top_mhz else None


def _memory(reading: Measured) -> Finding:
    tested = size(int(reading.amount))
    measurements = {"tested_bytes": reading.amount, "wrong_words": reading.wrong_words}
    if reading.wrong_words:
        summary = f"{counted(reading.wrong_words, 'word')} of {tested} came back wrong"
        return Finding(MEMORY, "fail", summary, _REPLACE, measurements=measurements)
    summary = f"{tested} of free memory holds its patterns"
    return Finding(MEMORY, "pass", summary, measurements=measurements, is_notable=True)


def _ecc(status: Status, _: _Seen) -> Finding:
    if status.uncorrected is None:
        return _skip(ECC, "this GPU has no ECC, or has it off")
    counts = {"corrected_errors": status.corrected or 0, "uncorrected_errors": status.uncorrected}
    summary = (
        f"{counted(status.uncorrected, 'uncorrected ECC error')} and {status.corrected or 0} "
        "corrected since the driver was loaded"
    )
    if status.uncorrected:
        return Finding(ECC, "fail", summary, _RESET, measurements=counts)
    return Finding(ECC, "pass", summary, measurements=counts)


def _rows(status: Status, _: _Seen) -> Finding:
    if status.remapped_rows is None:
        return _skip(ROWS, "this GPU does not replace faulty memory")
    counts = {"remapped": status.remapped_rows}
    if status.has_remap_failed:
        summary = "a faulty row of memory could not be remapped"
        return Finding(ROWS, "fail", summary, _REPLACE, measurements=counts)
    if status.is_remap_pending:
        summary = "faulty memory is still in use, and waits for a reset to be remapped"
        return Finding(ROWS, "fail", summary, _RESET, measurements=counts)
    summary = f"{counted(status.remapped_rows, 'row')} of memory remapped, and none waiting"
    return Finding(ROWS, "pass", summary, measurements=counts)


def _throttle(after: Status, seen: _Seen) -> Finding:
    status = seen.loaded.get(PRODUCT, after)
    if status.clock_events is None:
        return _skip(THROTTLE, "NVML does not say what holds this GPU's clock down")
    events = status.clock_events
    for other in (after, *seen.loaded.values()):
        events |= (other.clock_events or 0) & ~_SLOWDOWN  # That one also shows as a clock changes.
    share = _clock_share(status) if PRODUCT in seen.loaded else None
    clock = f"; under load it runs at {status.mhz} of {status.top_mhz} MHz" if share else ""
    measurements = {"clock_ratio": share} if share else {}
    finding = Finding(THROTTLE, "fail", "", _SLOW, measurements=measurements)
    if hardware := [why for bit, why in _HARDWARE_EVENTS.items() if events & bit]:
        return replace(finding, summary=f"the hardware throttles it for {hardware[0]}{clock}")
    causes = ["it is hot"] if events & _HOT else []
    if _is_power_lowered(status):
        limit, usual = (
            (mw or 0) // 1000 for mw in (status.power_limit_mw, status.usual_power_limit_mw)
        )
        causes.append(f"its power limit is lowered to {limit} of {usual} W")
    is_slow = share and share < _LEAST_CLOCK and not _is_at_its_usual_power(status)
    if is_slow and not seen.company:
        return replace(finding, summary=(listed(causes) or "its clock is set low") + clock)
    if causes or is_slow:
        return replace(
            finding, status="warn", summary=(listed(causes) or "its clock is low") + clock
        )
    return Finding(THROTTLE, "pass", f"no fault holds it back{clock}", measurements=measurements)


def _pcie(after: Status, seen: _Seen) -> Finding:
    status = seen.loaded.get(LINK, after)  # An idle link may narrow, to save power.
    if not (status.lanes and status.most_lanes):
        return _skip(PCIE, "NVML does not tell of its PCIe link")
    measurements = {"lanes": status.lanes, "limit_lanes": status.most_lanes}
    measurements |= {} if after.replays is None else {"replays": after.replays}
    summary = f"its PCIe link has {status.lanes} of {status.most_lanes} lanes"
    if status.lanes < status.most_lanes:
        return Finding(PCIE, "fail", summary, _RESEAT, measurements=measurements)
    if LINK in seen.loaded and 0 < (status.generation_now or 0) < (status.generation or 0):
        summary += f", but runs at generation {status.generation_now} of {status.generation}"
        return Finding(PCIE, "warn", summary, _RESEAT, measurements=measurements)
    return Finding(PCIE, "pass", summary, measurements=measurements)


_OF_STATUS: dict[str, Callable[[Status, _Seen], Finding]] = {
    ECC: _ecc,
    ROWS: _rows,
    THROTTLE: _throttle,
    PCIE: _pcie,
}
