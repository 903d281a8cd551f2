"""Watching NVIDIA's GPUs, and the driver's own log, while a job runs."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

from gpu_env.doctor import driver_log
from gpu_env.doctor.diagnoses.gpu_use import needs_bare_context
from gpu_env.host import nvml
from gpu_env.host.driver import driver_timeout
from gpu_env.model.gpu_use import GpuUse, GpuWatch
from gpu_env.system import child
from gpu_env.system.native import loader
from gpu_env.system.watch.private_folder import private_folder
from gpu_env.vendors.nvidia.driver_files import NVML


@dataclass
class Seen:
    """Whole only once the watch has ended."""

    variables: dict[str, str] = field(default_factory=dict)
    """For the job."""
    gpus: GpuWatch = field(default_factory=lambda: GpuWatch(failure=f"there is no {NVML}"))
    driver_errors: dict[int, str] = field(default_factory=dict)


@contextmanager
def watching_gpus() -> Iterator[Seen]:
    seen = Seen()
    if loader.not_found(NVML, os.environ):
        yield seen
        return
    with ExitStack() as stack:
        if not os.environ.get(driver_log.VARIABLE):
            with suppress(OSError):
                log = driver_log.DriverLog(f"{stack.enter_context(private_folder())}/driver.log")
                seen.variables[driver_log.VARIABLE], seen.driver_errors = log.path, log.errors
                stack.enter_context(log.kept_short())
        mark = seen.variables.get(driver_log.VARIABLE, "")
        try:
            companion = child.Companion(nvml.watch, mark, timeout=driver_timeout())
        except OSError as error:
            seen.gpus = GpuWatch(failure=f"its watcher did not start: {error.strerror}")
        else:
            stack.callback(_collect, companion, seen)
        yield seen


def _collect(companion: child.Companion[GpuWatch], seen: Seen) -> None:
    outcome = companion.finish()
    failed = GpuWatch(failure=f"its watcher {outcome.failure}")
    seen.gpus = failed if outcome.failure else outcome.replies[-1]


def with_bare_context(use: GpuUse) -> GpuUse:
    """Where only its memory can tell whether the job did anything there."""
    if not needs_bare_context(use):
        return use
    outcome = child.call(nvml.bare_context, use.uuid, timeout=driver_timeout())
    return replace(use, bare_bytes=next(iter(outcome.replies), None))
