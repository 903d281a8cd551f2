"""Questions for an OpenCL driver. Each runs in a child process."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from gpu_env.model.host import OpenClDevice
from gpu_env.model.opencl import OpenClDriver
from gpu_env.system import native
from gpu_env.system.native import processes

if TYPE_CHECKING:
    import pyopencl as cl

CXX_LIBRARY = "libstdc++.so.6"

_TYPE_DEFAULT, _TYPE_CPU, _TYPE_GPU = 1, 2, 4
_DEVICE_TYPE = 0x1000
_CONTEXTS = 4


def own_devices() -> "list[cl.Device]":
    """The devices of this process's vendors folder, in an order that other children share."""
    import pyopencl as cl

    # pyopencl sets this on import, to make its loader add the drivers that lie beside it.
    os.environ.pop("PYOPENCL_HOME", None)
    devices: list[cl.Device] = []
    with suppress(cl.Error):  # Having no platform, or no device, is reported as an error.
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += platform.get_devices()
    return devices


def describe(driver: OpenClDriver) -> Iterator[OpenClDriver]:
    """Reply with why the library does not load, which a loader never tells, or with its devices."""
    try:
        native.loader.load_lazily(driver.icd.library)["clGetExtensionFunctionAddress"]
    except OSError as error:
        yield replace(driver, load_error=str(error))
    except AttributeError:
        yield replace(driver, load_error="it is not an OpenCL driver")
    else:
        yield replace(driver, devices=tuple(map(_record, own_devices())))


def error_after_cxx(library: str) -> Iterator[str]:
    """Reply with why a program that already holds the machine's libstdc++ cannot load this."""
    with suppress(OSError):
        ctypes.CDLL(CXX_LIBRARY)
    try:
        ctypes.CDLL(library)
    except OSError as error:
        yield str(error)


def _record(device: "cl.Device") -> OpenClDevice:
    # An emulator that claims to be both counts as a CPU.
    type = "cpu" if device.type & _TYPE_CPU else "gpu" if device.type & _TYPE_GPU else "other"
    return OpenClDevice(
        device.name.strip(), device.platform.name.strip(), type, device.version.strip()
    )


def count_descriptors(_: None) -> Iterator[int]:
    """Make and release contexts on the first device, and reply with the open files after each."""
    import pyopencl as cl

    device = own_devices()[0]
    for _round in range(_CONTEXTS):
        cl.CommandQueue(cl.Context([device])).finish()
        yield processes.open_file_count()


def default_is_cpu(loader: str | None) -> Iterator[bool]:
    """Ask as a program does that takes the first platform. Each loader has an order of its own."""
    if loader is None:
        from pyopencl import _cl

        loader = _cl.__file__
    api = ctypes.CDLL(loader)
    platform, device, type = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
    api.clGetPlatformIDs(1, ctypes.byref(platform), None)
    api.clGetDeviceIDs(platform, ctypes.c_uint64(_TYPE_DEFAULT), 1, ctypes.byref(device), None)
    size = ctypes.c_size_t(ctypes.sizeof(type))
    api.clGetDeviceInfo(device, _DEVICE_TYPE, size, ctypes.byref(type), None)
    yield bool(type.value & _TYPE_CPU)
