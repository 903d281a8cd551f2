"""Calls of NVIDIA's driver library, for a child process to make."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpu_env.model.driver import Device, DriverProbe
from gpu_env.system.native import loader
from gpu_env.vendors.nvidia import driver_files

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_NO_PERMISSION = 4


def ask(soname: str) -> Iterator[DriverProbe]:
    """Yield all that is known so far, before each call that could hang."""
    try:
        cuda = loader.load(soname)
        path = loader.path_of(cuda, "cuInit")
    except (OSError, AttributeError) as error:
        yield DriverProbe(soname, load_error=str(error))
        return
    probe = DriverProbe(soname, library=path)
    yield probe

    version = ctypes.c_int()
    if cuda.cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value > 0:
        probe = replace(probe, cuda=f"{version.value // 1000}.{version.value % 1000 // 10}")
        yield probe

    probe = replace(probe, status=cuda.cuInit(0))
    yield probe
    if probe.status == 0:
        for ordinal in range(_number(cuda.cuDeviceGetCount)):
            probe = replace(probe, devices=(*probe.devices, _device(cuda, ordinal)))
            yield probe


def ask_without_starting(request: tuple[str, str]) -> Iterator[DriverProbe]:
    """As `ask`, for a soname and the kernel module's version. NVML lists the GPUs where the library
    is that module's own, since `cuInit` takes ten times as long."""
    soname, kernel_version = request
    for probe in ask(soname):
        yield probe
        is_own = os.path.realpath(probe.library or "").endswith(f".so.{kernel_version}")
        if is_own and probe.cuda and probe.status is None and (devices := _listed_by_nvml()):
            yield replace(probe, devices=devices)
            return


def _listed_by_nvml() -> tuple[Device, ...]:
    """Empty unless it can describe every GPU. Importing pynvml would double the time."""
    with suppress(OSError, AttributeError, RuntimeError):
        nvml = loader.load(driver_files.NVML)
        devices: list[Device] = []
        _check(nvml.nvmlInit_v2)
        for index in range(_number(nvml.nvmlDeviceGetCount_v2)):
            handle, name = ctypes.c_void_p(), ctypes.create_string_buffer(256)
            major, minor = ctypes.c_int(), ctypes.c_int()
            if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)) == _NO_PERMISSION:
                continue  # Another job's.
            _check(nvml.nvmlDeviceGetName, handle, name, len(name))
            capability = ctypes.byref(major), ctypes.byref(minor)
            _check(nvml.nvmlDeviceGetCudaComputeCapability, handle, *capability)
            arch = f"{major.value}.{minor.value}"
            devices.append(Device(len(devices), name.value.decode(errors="replace"), arch))
        return tuple(devices)
    return ()


def make_context() -> None:
    """On the first visible GPU, as CUDA's runtime would."""
    cuda, context = loader.load(driver_files.LIBCUDA), ctypes.c_void_p()
    _check(cuda.cuInit, 0)
    _check(cuda.cuDevicePrimaryCtxRetain, ctypes.byref(context), _number(cuda.cuDeviceGet, 0))
    _check(cuda.cuCtxSetCurrent, context)
    _check(cuda.cuCtxSynchronize)


def _device(cuda: ctypes.CDLL, ordinal: int) -> Device:
    handle = _number(cuda.cuDeviceGet, ordinal)
    name = ctypes.create_string_buffer(256)
    _check(cuda.cuDeviceGetName, name, len(name), handle)
    major = _number(cuda.cuDeviceGetAttribute, _CAPABILITY_MAJOR, handle)
    minor = _number(cuda.cuDeviceGetAttribute, _CAPABILITY_MINOR, handle)
    return Device(ordinal, name.value.decode(errors="replace"), f"{major}.{minor}")


def _number(function: Any, *arguments: int) -> int:
    result = ctypes.c_int()
    _check(function, ctypes.byref(result), *arguments)
    return result.value


def _check(function: Any, *arguments: object) -> None:
    if status := function(*arguments):
        raise RuntimeError(f"{function.__name__} returned {status}")
