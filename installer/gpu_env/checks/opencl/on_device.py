"""The child process that runs one check on one OpenCL device."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpu_env.host.opencl.probes import own_devices
from gpu_env.system.native import loader


@dataclass(frozen=True)
class DeviceJob:
    id: str
    library: str
    index: int
    """The device's place among its own driver's."""
    data: Path | None


@dataclass(frozen=True)
class DeviceReply:
    result: Literal["right", "wrong", "busy", "error"]
    text: str


def compute(job: DeviceJob) -> Iterator[DeviceReply]:
    # Before NumPy, as when its devices were listed: a driver may bring a newer libstdc++.
    loader.load_lazily(job.library)
    import pyopencl as cl

    from gpu_env.checks.compare import WrongResult
    from gpu_env.checks.opencl.bench import OpenClBench
    from gpu_env.checks.opencl.computations import CHECKS, NO_ROOM, REFUSALS

    bench = None
    try:
        bench = OpenClBench(own_devices()[job.index])
        data = job.data.absolute() if job.data else None
        os.chdir(os.environ["POCL_CACHE_DIR"])  # Scratch. PoCL leaves a file here as it aborts.
        yield DeviceReply("right", CHECKS[job.id](bench, data))
    except WrongResult as error:
        yield DeviceReply("wrong", str(error))
    except cl.Error as error:
        busy = error.code == NO_ROOM or (bench is None and error.code in REFUSALS)
        yield DeviceReply("busy" if busy else "error", str(error))
