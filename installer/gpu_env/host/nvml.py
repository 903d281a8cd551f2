"""The child process that asks NVML, while a job runs, who has a context on each GPU."""

import os
import select
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gpu_env.host import libcuda
from gpu_env.model.gpu_use import GpuUse, GpuWatch
from gpu_env.system.watch.family import belongs_to
from gpu_env.system.watch.inotify import Opens
from gpu_env.system.watch.pacing import Allowance

UVM_DEVICE = "/dev/nvidia-uvm"
"""The driver opens it as it starts and as it makes a context, and maps it only for a context."""
_SHORT_PAUSE, _LONG_PAUSE, _LONGEST_PAUSE = 0.015, 0.08, 1.0
_ALERT_SECONDS = 1.0
_SHORTEST_CONTEXT = 0.2
_SAMPLE_PAUSE = 0.5
_LONGEST_SAMPLE = 1.1
"""NVML measures how busy a GPU is over periods of a sixth of a second to a second."""
_SAVED_SECONDS = 0.15
_MICRO = 1e6


@dataclass
class _Tally:
    """Of some processes on one GPU."""

    pids: set[int] = field(default_factory=set)
    seconds: float = 0.0
    peak: int | None = None
    largest: int | None = None
    busy: float | None = None
    spans: list[list[float]] = field(default_factory=list)
    """When they held a context, as far as those times are not yet sampled."""
    is_there: bool = False
    is_shared: bool = False

    def see(self, memory: Mapping[int, int | None], now: float, has_company: bool) -> None:
        if self.is_there:  # They may have left only just now.
            self.seconds += now - self.spans[-1][1]
            self.spans[-1][1] = now
        elif memory:
            self.spans.append([now, now])
        self.is_there = bool(memory)
        self.is_shared |= self.is_there and has_company
        self.pids.update(memory)
        if sizes := [size for size in memory.values() if size]:
            self.peak = max(self.peak or 0, sum(sizes))
            self.largest = max(self.largest or 0, *sizes)

    def add(self, start: float, end: float, percent: int) -> None:
        if any(first <= end and start <= last for first, last in self.spans):
            self.busy = (self.busy or 0) + (end - start) * percent / 100

    def forget(self, before: float) -> None:
        kept = self.spans[-1:] if self.is_there else []
        self.spans = [span for span in self.spans if span[1] > before] or kept


class _Gpu:
    def __init__(self, nvml: Any, index: int, is_the_jobs: Callable[[int], bool]) -> None:
        self._nvml, self._handle = nvml, nvml.nvmlDeviceGetHandleByIndex(index)
        self._is_the_jobs = is_the_jobs
        self._name = nvml.nvmlDeviceGetName(self._handle)
        self._uuid = nvml.nvmlDeviceGetUUID(self._handle)
        self._own, self._newcomers = _Tally(), _Tally()
        self._tallies: dict[int, _Tally | None] = dict.fromkeys(_memory(nvml, self._handle))
        self._sampled = time.time()

    def look(self) -> None:
        try:
            memory, now = _memory(self._nvml, self._handle), time.time()
        except self._nvml.NVMLError_InsufficientSize:  # Many came between its two questions.
            return
        self._tallies = {pid: self._tally_of(pid) for pid in memory}
        for tally in (self._own, self._newcomers):
            theirs = {pid: size for pid, size in memory.items() if self._tallies[pid] is tally}
            tally.see(theirs, now, has_company=len(theirs) < len(memory))

    def _tally_of(self, pid: int) -> _Tally | None:
        if pid in self._tallies:
            return self._tallies[pid]
        return self._own if self._is_the_jobs(pid) else self._newcomers

    def is_sampled(self) -> bool:
        return not (self._own.spans or self._newcomers.spans)

    def sample(self) -> None:
        """The whole GPU's figures are finer, but count only for those who have it alone."""
        start, end = self._sampled, time.time()
        tallies = [tally for tally in (self._own, self._newcomers) if tally.spans]
        periods = self._periods() if tallies else []
        if periods:
            end = periods[-1][1]
        elif periods is not None and tallies:
            return
        has_screen = bool(tallies) and self._has_screen()
        for tally in tallies:
            if tally.is_shared or has_screen:
                with suppress(self._nvml.NVMLError):
                    tally.add(start, end, self._percent_of(tally.pids))
            else:
                for period in periods or ():
                    tally.add(*period)
            tally.forget(end)
        self._sampled = end

    def _periods(self) -> list[tuple[float, float, int]] | None:
        """None where this GPU keeps no such figures, as with MIG."""
        nvml, since = self._nvml, int(self._sampled * _MICRO) + 1
        try:
            _, samples = nvml.nvmlDeviceGetSamples(
                self._handle, nvml.NVML_GPU_UTILIZATION_SAMPLES, since
            )
        except nvml.NVMLError as error:
            return [] if error.value == nvml.NVML_ERROR_NOT_FOUND else None
        ends = sorted((sample.timeStamp / _MICRO, sample.sampleValue.uiVal) for sample in samples)
        starts = [self._sampled, *(end for end, _ in ends)]
        return [(start, *end) for start, end in zip(starts, ends, strict=False)]

    def _has_screen(self) -> bool:
        with suppress(self._nvml.NVMLError):
            drawing = self._nvml.nvmlDeviceGetGraphicsRunningProcesses(self._handle)
            return any(process.pid not in self._own.pids for process in drawing)
        return False

    def _percent_of(self, pids: set[int]) -> int:
        since = int(self._sampled * _MICRO)
        samples = self._nvml.nvmlDeviceGetProcessUtilization(self._handle, since)
        latest = {sample.pid: sample.smUtil for sample in samples if sample.pid in pids}
        return min(sum(latest.values()), 100)

    def uses(self) -> Iterator[GpuUse]:
        for tally in (self._own, self._newcomers):
            if tally.pids:
                figures = (len(tally.pids), tally.seconds, tally.peak, tally.largest, tally.busy)
                yield GpuUse(self._name, self._uuid, *figures, is_traced=tally is self._own)


def watch(mark: str) -> Iterator[GpuWatch]:
    """Yield when ready, and again when standard input has closed.

    The job is what descends from our parent, or has `mark` among its variables.
    """
    import pynvml as nvml

    parent, gpus = os.getppid(), []
    nvml.nvmlInit()
    count = nvml.nvmlDeviceGetCount()
    for index in range(count):
        with suppress(nvml.NVMLError_NoPermission):  # Another job's.
            gpus.append(_Gpu(nvml, index, lambda pid: belongs_to(pid, parent, mark)))
    if count and not gpus:
        raise nvml.NVMLError(nvml.NVML_ERROR_NO_PERMISSION)
    opens = None
    with suppress(OSError):
        watcher = Opens()
        watcher.watch(UVM_DEVICE)
        opens = watcher
    yield GpuWatch()
    has_gaps = _follow(gpus, opens)
    deadline = time.monotonic() + _LONGEST_SAMPLE
    while not all(gpu.is_sampled() for gpu in gpus) and time.monotonic() < deadline:
        time.sleep(_LONG_PAUSE)
        for gpu in gpus:
            gpu.sample()
    yield GpuWatch(tuple(use for gpu in gpus for use in gpu.uses()), has_gaps=has_gaps)


def _follow(gpus: list[_Gpu], opens: Opens | None) -> bool:
    """Look often while a context may be in the making. Says whether we were ever too slow then."""
    allowance, has_gaps, has_ended = Allowance(_SAVED_SECONDS), False, False
    alert_until = sample_due = 0.0
    while True:
        for gpu in gpus:
            gpu.look()
        if has_ended:
            return has_gaps
        if time.monotonic() >= sample_due:
            for gpu in gpus:
                gpu.sample()
            sample_due = time.monotonic() + _SAMPLE_PAUSE
        started, rest = time.monotonic(), allowance.rest()
        if opens and list(opens.read()):
            alert_until = started + _ALERT_SECONDS
        if not opens:
            has_ended = _has_ended_within(_LONG_PAUSE)
        elif started < alert_until:
            has_ended = _has_ended_within(_LONG_PAUSE if rest else _SHORT_PAUSE)
            has_gaps |= time.monotonic() - started > _SHORTEST_CONTEXT
        else:
            has_ended = _has_ended_within(min(rest + _LONG_PAUSE, _LONGEST_PAUSE), opens)


def _has_ended_within(seconds: float, *alarms: Opens) -> bool:
    ready, _, _ = select.select([sys.stdin, *alarms], [], [], seconds)
    return sys.stdin in ready


def bare_context(uuid: str) -> Iterator[int]:
    """The bytes that NVML counts for a context that holds nothing."""
    import pynvml as nvml

    nvml.nvmlInit()
    handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
    before = _memory(nvml, handle)
    os.environ["CUDA_VISIBLE_DEVICES"] = uuid
    libcuda.make_context()
    new = [size for pid, size in _memory(nvml, handle).items() if pid not in before]
    if len(new) == 1 and new[0]:
        yield new[0]


def _memory(nvml: Any, handle: Any) -> dict[int, int | None]:
    listed = nvml.nvmlDeviceGetComputeRunningProcesses(handle)
    return {process.pid: process.usedGpuMemory for process in listed}
