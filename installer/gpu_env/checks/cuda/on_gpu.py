"""The child process that computes on one GPU.

Its checks run side by side in one context. A context for each would cost half a gigabyte of GPU
memory apiece, and a GPU in exclusive-process mode would refuse all but the first.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import as_completed
from contextlib import suppress
from dataclasses import replace

from gpu_env.checks.cuda import registry
from gpu_env.checks.cuda.api import driver
from gpu_env.checks.cuda.api.binding import CallError, Library
from gpu_env.checks.cuda.libraries import stem_of
from gpu_env.checks.cuda.nvcc import BuildFailed
from gpu_env.checks.cuda.replies import (
    Batch,
    ContextOpened,
    DriverMissing,
    DriverRefused,
    GpusListed,
    JobDone,
    Reply,
    attempt,
)
from gpu_env.model.finding import Finding
from gpu_env.model.steps import lead, ours, tell_the_admin
from gpu_env.system.native import processes
from gpu_env.system.threads import Pool
from gpu_env.vendors.nvidia import driver_files
from gpu_env.vendors.nvidia.status_codes import INVALID_DEVICE, OUT_OF_MEMORY, UNAVAILABLE

_ROOM = 400_000_000
"""With less free memory than this, the libraries fail in ways that look like a broken install."""


def compute(batch: Batch) -> Iterator[Reply]:
    """Reply with the GPUs' names, then the context, then each job; or with the driver's trouble."""
    # After each C call a thread waits for its turn, by default for up to 5 ms.
    sys.setswitchinterval(0.0002)
    libraries = batch.libraries
    pool = Pool(len(batch.jobs) or 1)
    # NumPy and the checks are imported while the driver starts.
    due = pool.submit(lambda: [id for id in batch.jobs if not registry.lacking(id, libraries)])
    try:
        library = driver.start_driver()
        names = driver.gpu_names(library)
        yield GpusListed(names)
        if batch.gpu is None or batch.gpu >= len(names):
            return
        context = _open(library, batch.gpu)
        if isinstance(context, DriverRefused):
            yield context
            return
        if _is_full(context):
            yield DriverRefused(OUT_OF_MEMORY)
            return
    except CallError as error:
        found = [
            path
            for path in processes.mapped_files()
            if stem_of(path) == stem_of(driver_files.LIBCUDA)
        ]
        yield DriverRefused(error.status, min(found, default=None))
        return
    except (OSError, AttributeError) as error:
        yield DriverMissing(str(error))
        return
    yield ContextOpened()

    for job in as_completed([pool.submit(_run, id, context, batch) for id in due.result()]):
        yield job.result()


def _open(library: Library, index: int) -> driver.Context | DriverRefused:
    """Drivers older than CUDA 11.7 have no status for a compute mode's refusal."""
    try:
        return driver.open_gpu(library, index)
    except CallError as error:
        with suppress(CallError):
            mode = driver.attribute_of(library, index, driver.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)
            if mode == driver.CU_COMPUTEMODE_PROHIBITED:
                return DriverRefused(UNAVAILABLE, prohibited=True)
            if mode == driver.CU_COMPUTEMODE_EXCLUSIVE_PROCESS and error.status == INVALID_DEVICE:
                return DriverRefused(UNAVAILABLE)
        raise


def _is_full(context: driver.Context) -> bool:
    if context.free_memory() >= _ROOM:
        return False
    # A GPU that shares the host's memory, such as GB10, counts the page cache as used.
    with suppress(CallError):
        if driver.attribute_of(context.driver, context.gpu, driver.CU_DEVICE_ATTRIBUTE_INTEGRATED):
            return _available_host_memory() < _ROOM
    return True


def _available_host_memory() -> int:
    with open("/proc/meminfo", encoding="ascii") as lines:
        return next(int(line.split()[1]) for line in lines if "MemAvailable" in line) * 1024


def _run(id: str, context: driver.Context, batch: Batch) -> Reply:
    from gpu_env.checks.compare import WrongResult
    from gpu_env.checks.cuda.bench import CudaBench

    check, libraries = registry.gpu_check(id), batch.libraries
    stem = check.apis[0].stem if check.apis else None

    def work() -> str:
        context.enter()
        return check.run(CudaBench(context, libraries, batch.data))

    try:
        finding = attempt(id, libraries, stem, work)
    except BuildFailed as error:
        return JobDone(id, Finding(id, "fail", str(error), error.fix))
    except WrongResult as error:
        report = tell_the_admin("this GPU computes wrong numbers")
        fix = (*ours("verify"), *lead("if the files are whole,", report))
        wrong = Finding(id, "fail", str(error), fix, libraries.answered(stem), device_type="gpu")
        return JobDone(id, wrong, wrong_numbers=True)
    if finding.status == "pass":
        return JobDone(id, replace(finding, device_type="gpu"))
    with suppress(CallError):
        if _is_full(context):
            return DriverRefused(OUT_OF_MEMORY)
    return JobDone(id, finding)
