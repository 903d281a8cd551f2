"""The driver: which GPUs there are, and a context on one of them."""

import ctypes
from dataclasses import dataclass

from gpu_env.checks.cuda.api.binding import Api, Library
from gpu_env.vendors.nvidia import driver_files
from gpu_env.vendors.nvidia.status_codes import NO_BINARY_FOR_GPU

CU_DEVICE_ATTRIBUTE_INTEGRATED = 18
CU_DEVICE_ATTRIBUTE_COMPUTE_MODE = 20
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_COMPUTEMODE_PROHIBITED = 2
CU_COMPUTEMODE_EXCLUSIVE_PROCESS = 3

API = Api(
    "driver",
    "libcuda",
    "cuda.h",
    {
        "cuInit": "i",
        "cuDeviceGetCount": "p",
        "cuDeviceGetName": "p i i",
        "cuDeviceGetAttribute": "p i i",
        "cuDeviceGetPCIBusId": "p i i",
        "cuDeviceCanAccessPeer": "p i i",
        "cuCtxEnablePeerAccess": "p i",
        "cuMemcpyPeer": "q p q p q",
        "cuMemAllocHost_v2": "p q",
        "cuMemFree_v2": "q",
        "cuMemcpyDtoD_v2": "q q q",
        "cuMemcpyHtoDAsync_v2": "q p q p",
        "cuDevicePrimaryCtxRetain": "p i",
        "cuCtxSetCurrent": "p",
        "cuCtxSynchronize": "",
        "cuMemGetInfo_v2": "pp",
        "cuMemAlloc_v2": "p q",
        "cuMemcpyHtoD_v2": "q p q",
        "cuMemcpyDtoH_v2": "p q q",
        "cuModuleLoadData": "p p",
        "cuModuleGetFunction": "p p p",
        "cuLaunchKernel": "p iii iii i p p p",
    },
    wrong_arch=(NO_BINARY_FOR_GPU,),
)


@dataclass(frozen=True)
class Context:
    """A GPU's primary context, which the libraries share. One is all that a GPU may allow."""

    driver: Library
    handle: ctypes.c_void_p
    arch: int
    """90 for compute capability 9.0."""
    gpu: int = 0

    def enter(self) -> None:
        """Each thread must, before it computes."""
        self.driver.cuCtxSetCurrent(self.handle)

    def free_memory(self) -> int:
        free = ctypes.c_uint64()
        self.driver.ask("cuMemGetInfo_v2", ctypes.byref(free))
        return free.value


def start_driver() -> Library:
    driver = Library(API, driver_files.LIBCUDA)
    driver.cuInit(0)
    return driver


def gpu_names(driver: Library) -> list[str]:
    """The visible GPUs, in CUDA's order."""
    names = []
    for index in range(driver.ask("cuDeviceGetCount")):
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), index)
        names.append(name.value.decode(errors="replace"))
    return names


def attribute_of(driver: Library, index: int, attribute: int) -> int:
    """A CUdevice is the GPU's index, so none is asked for."""
    value = ctypes.c_int()
    driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, index)
    return value.value


def open_gpu(driver: Library, index: int) -> Context:
    major = attribute_of(driver, index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    minor = attribute_of(driver, index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    handle = driver.create("cuDevicePrimaryCtxRetain", index)
    context = Context(driver, handle, 10 * major + minor, index)
    context.enter()
    return context
