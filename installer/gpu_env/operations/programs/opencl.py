"""What `exec` gives an OpenCL program."""

import os
from dataclasses import replace
from pathlib import Path

from gpu_env.host.opencl import devices, icds
from gpu_env.model.environment import Environment
from gpu_env.model.prefix_paths import VENDORS
from gpu_env.model.request import Choice, Target
from gpu_env.model.wording import listed
from gpu_env.operations.programs.workload import Workload
from gpu_env.programs.commands.signs import brings_opencl_driver
from gpu_env.system.prefixes import inside


def for_opencl(workload: Workload, target: Target, *, is_remote: bool) -> Workload:
    """The `cpu` kind only where the program would have no device. One that lacks CUDA gets that."""
    if not workload.lacks_nothing:
        return workload
    if _gpus(workload) or is_remote or target != Target():
        kind = "opencl"
    elif any(map(brings_opencl_driver, workload.programs)):
        return workload
    else:
        kind = "opencl" if any(driver.devices for driver in devices.survey(os.environ)) else "cpu"
    choice = Choice(kind=kind, manifests=workload.choice.manifests)
    return replace(Workload.of([], choice, target), programs=workload.programs)


def signs_of_drivers() -> list[str]:
    """What changes when the host gains or loses an OpenCL driver."""
    return [str(icds.vendors_of(os.environ)), "/etc/ld.so.cache"]


def cpu_warning(workload: Workload, environment: Environment | None) -> str | None:
    """Where the first device, which most programs take, is not a GPU."""
    vendors = None
    if environment and not environment.plan.traits.has_cuda:
        vendors = Path(inside(environment.prefix, VENDORS))
    found = devices.list_devices(vendors)
    gpus = listed(_gpus(workload))
    if found and found[0].type == "gpu":
        return None
    if gpu := next((device for device in found if device.type == "gpu"), None):
        return f"OpenCL lists {found[0].name} before the GPU {gpu.name}; have the program choose it"
    if not gpus:
        return "this host has no GPU, so OpenCL computes on the CPU" if found else None
    outcome = "computes on the CPU" if found else "has no device"
    return f"OpenCL {outcome}, although this host has {gpus}; run `gpu-env doctor`"


def _gpus(workload: Workload) -> list[str]:
    names = [gpu.name for host in workload.hosts for gpu in host.gpus]
    names += [name for host in workload.hosts for name in host.other_gpus]
    return list(dict.fromkeys(names))
