"""The child that measures one GPU. It replies as it goes, so that a hang loses only the rest."""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from gpu_env.checks.compare import WrongResult
from gpu_env.checks.cuda.api import cublas, driver
from gpu_env.checks.cuda.api.binding import CallError
from gpu_env.checks.cuda.bench import CudaBench
from gpu_env.checks.cuda.replies import Batch
from gpu_env.checks.health import BANDWIDTH, LINK, MEMORY, PRODUCT, THROTTLE, WORK, work
from gpu_env.checks.health.readings import Began, Measured, NotMeasured, Reading, UnderLoad
from gpu_env.checks.health.status import Gauge, Status, lost_gpus
from gpu_env.vendors.nvidia.status_codes import OUT_OF_MEMORY

_TIMED = {BANDWIDTH: work.bandwidth, PRODUCT: work.product, LINK: work.link}
_ROOM = 1000 * work.MIB
"""What the work needs, and what the test of memory leaves to others."""
_LITTLE = 256 * work.MIB
_IDLE_SHARE = 0.1


@dataclass(frozen=True)
class Listed:
    names: list[str]
    lost: list[int]
    nvml_error: str | None = None


def list_gpus(_: Batch) -> Iterator[Listed]:
    import pynvml

    names = []
    with suppress(CallError, OSError, AttributeError):
        names = driver.gpu_names(driver.start_driver())
    try:
        yield Listed(names, lost_gpus())
    except pynvml.NVMLError as error:
        is_absent = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
        yield Listed(names, [], None if is_absent or not names else str(error))


def measure(batch: Batch) -> Iterator[Reading]:
    import pynvml

    library, index, gauge = driver.start_driver(), batch.gpu or 0, None
    with suppress(pynvml.NVMLError, CallError, AttributeError):
        address = ctypes.create_string_buffer(32)
        library.cuDeviceGetPCIBusId(address, len(address), index)
        gauge = Gauge(address.value.decode())
    before = gauge.read() if gauge else Status()
    if gauge:
        yield before
    jobs = [id for id in WORK if id in batch.jobs or (id == PRODUCT and THROTTLE in batch.jobs)]
    try:
        bench = CudaBench(driver.open_gpu(library, index), batch.libraries, None)
        free = bench.context.free_memory()
    except (CallError, AttributeError) as error:
        yield from (NotMeasured(id, f"the GPU takes no work: {error}") for id in jobs)
        return
    is_alone = before.processes == 0 and before.used_share < _IDLE_SHARE
    is_integrated = driver.attribute_of(library, index, driver.CU_DEVICE_ATTRIBUTE_INTEGRATED)
    loaded: list[Status] = []

    def look() -> None:
        loaded[:] = [gauge.read()] if gauge else []

    for id in jobs:
        if reason := _reason_not_to(id, before, free, batch):
            yield NotMeasured(id, reason)
            continue
        yield Began(id)
        try:
            if id == MEMORY:
                size = bench.context.free_memory() - _ROOM if is_alone and not is_integrated else 0
                yield Measured(id, *work.memory(bench, max(size, _LITTLE)))
            else:
                rate = _TIMED[id](bench, look)
                yield from (UnderLoad(id, status) for status in loaded)
                yield Measured(id, rate)
        except WrongResult as error:
            yield NotMeasured(id, str(error), is_fault=True)
        except CallError as error:
            is_full = error.api is driver.API and error.status == OUT_OF_MEMORY
            yield NotMeasured(id, str(error), is_fault=is_alone and not is_full)
    if gauge:
        yield gauge.read()


def _reason_not_to(id: str, status: Status, free: int, batch: Batch) -> str | None:
    if free < _ROOM:
        return "the GPU has too little free memory"
    if status.processes and id != MEMORY:
        return "another program is using the GPU"
    if id == PRODUCT and cublas.API.stem not in batch.libraries.stems:
        return "this environment has no cublas"
    return None
