"""Gather what `doctor` needs to know of OpenCL on this host."""

import os
from collections.abc import Sequence
from pathlib import Path

from gpu_env.host.isolation import call_opencl
from gpu_env.host.opencl import devices, icds, probes
from gpu_env.model.opencl import THE_LOADER, LoaderFile, OpenClDriver, OpenClEvidence
from gpu_env.model.prefix_paths import POCL
from gpu_env.system.threads import Pool

_LOADER = THE_LOADER or "libOpenCL.so.1"
_TOOLKIT_LIBRARY = "libcudart.so*"


def gather() -> OpenClEvidence:
    vendors = icds.vendors_of(os.environ)
    drivers = devices.survey(os.environ)
    is_private = icds.is_private(vendors)
    is_cpu_kind = is_private and any(vendors.parents[2].glob(f"{POCL}*"))
    of_host = devices.survey(icds.before_activation(os.environ)) if is_private else drivers
    if is_cpu_kind:
        drivers = [driver for driver in drivers if driver.icd.source]
    in_use = devices.distinct([driver for driver in drivers if driver.in_use])
    loaders = _loaders()
    with Pool() as pool:
        counts = {
            d.identity: pool.submit(_count_descriptors, d)
            for d in in_use
            if d.devices and not THE_LOADER
        }
    # A loader starts every driver, so with one that crashes or hangs there is no default.
    crashes = any(driver.crash for driver in drivers if driver.icd.source)
    return OpenClEvidence(
        vendors=str(vendors),
        drivers=tuple(drivers),
        lacks_slash=icds.lacks_slash(os.environ),
        private=is_private,
        is_cpu_kind=is_cpu_kind,
        host_devices=tuple(device for d in devices.distinct(of_host) for device in d.devices),
        loaders=loaders,
        default_is_cpu=not crashes and _default_is_cpu(in_use, loaders),
        descriptors={library: count.result() for library, count in counts.items()},
    )


def _loaders() -> tuple[LoaderFile, ...]:
    return tuple(
        LoaderFile(path, from_cuda=_is_toolkit(Path(os.path.realpath(path)).parent))
        for path in icds.find_library(_LOADER)
    )


def _is_toolkit(folder: Path) -> bool:
    # Distributions put libcudart beside their own loader, and beside the C library.
    return any(folder.glob(_TOOLKIT_LIBRARY)) and not any(folder.glob("libc.so.*"))


def _default_is_cpu(drivers: Sequence[OpenClDriver], loaders: Sequence[LoaderFile]) -> bool:
    if not {"cpu", "gpu"} <= {device.type for driver in drivers for device in driver.devices}:
        return False
    loader = loaders[0].path if loaders else None
    return any(call_opencl(probes.default_is_cpu, loader, library=None).replies)


def _count_descriptors(driver: OpenClDriver) -> tuple[int, ...]:
    return call_opencl(probes.count_descriptors, None, library=driver.icd.library).replies
