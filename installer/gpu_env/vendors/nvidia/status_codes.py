"""What the status codes of CUDA's driver and runtime mean for a user."""

from dataclasses import dataclass

from gpu_env.model.steps import Remedy, lead, ours


@dataclass(frozen=True)
class Cause:
    id: str
    """A finding id."""
    cause: str
    fix: Remedy
    names: tuple[str, ...]
    """As the driver and the runtime print the code."""


FITTING_KIND = lead("on this host, for the kind that fits it,", ours("install"))
_WAIT = "run it again when the GPU is free, or on another GPU; `nvidia-smi` shows who uses it"

OUT_OF_MEMORY = 2
STUB = 34
UNAVAILABLE = 46
NO_DEVICE = 100
INVALID_DEVICE = 101
NO_BINARY_FOR_GPU = 209
PTX_TOO_NEW = 222
DRIVER_MISMATCH = 803
COMPAT_NOT_SUPPORTED = 804
FAILED_KERNELS = (200, NO_BINARY_FOR_GPU, 218, 221, 222, 700, 701, 702, 710, 715, 716, 719)
"""A kernel could not be loaded, or it crashed. A healthy program meets other errors."""

CAUSES = {
    OUT_OF_MEMORY: Cause(
        "gpu-busy",
        "the GPU's memory is full",
        _WAIT,
        ("CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation"),
    ),
    3: Cause(
        "driver-not-ready",
        "the driver could not start",
        'tell the admin: "cuInit fails with error 3; please check nvidia-smi and dmesg"',
        ("CUDA_ERROR_NOT_INITIALIZED", "cudaErrorInitializationError"),
    ),
    STUB: Cause(
        "driver-stub",
        "a toolkit's stub of libcuda answered in place of the driver",
        "remove the toolkit's `stubs` folder from LD_LIBRARY_PATH",
        ("CUDA_ERROR_STUB_LIBRARY", "cudaErrorStubLibrary"),
    ),
    35: Cause(
        "driver-too-old",
        "the CUDA runtime is newer than the driver",
        FITTING_KIND,
        ("cudaErrorInsufficientDriver",),
    ),
    UNAVAILABLE: Cause(
        "gpu-busy",
        "the GPU is busy: its compute mode admits no further process",
        _WAIT,
        ("CUDA_ERROR_DEVICE_UNAVAILABLE", "cudaErrorDevicesUnavailable"),
    ),
    NO_DEVICE: Cause(
        "gpu-hidden",
        "the driver sees no GPU",
        "ask the scheduler for a GPU, and check CUDA_VISIBLE_DEVICES",
        ("CUDA_ERROR_NO_DEVICE", "cudaErrorNoDevice"),
    ),
    INVALID_DEVICE: Cause(
        "gpu-hidden",
        "a GPU was named that does not exist",
        "check CUDA_VISIBLE_DEVICES against `nvidia-smi -L`",
        ("CUDA_ERROR_INVALID_DEVICE", "cudaErrorInvalidDevice"),
    ),
    NO_BINARY_FOR_GPU: Cause(
        "gpu-unsupported",
        "this CUDA has no code for the GPU's architecture",
        FITTING_KIND,
        ("CUDA_ERROR_NO_BINARY_FOR_GPU", "cudaErrorNoKernelImageForDevice"),
    ),
    214: Cause(
        "driver-not-ready",
        "the GPU's memory has an error that ECC could not correct",
        'tell the admin: "the GPU reports uncorrectable ECC errors; see nvidia-smi -q -d ECC"',
        ("CUDA_ERROR_ECC_UNCORRECTABLE", "cudaErrorECCUncorrectable"),
    ),
    PTX_TOO_NEW: Cause(
        "driver-too-old",
        "the PTX comes from a toolkit that is newer than the driver",
        FITTING_KIND,
        ("CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "cudaErrorUnsupportedPtxVersion"),
    ),
    304: Cause(
        "driver-not-ready",
        "the system refused the driver a call, such as opening /dev/nvidia*",
        'tell the admin: "cuInit fails with error 304; please let me open /dev/nvidia*"',
        ("CUDA_ERROR_OPERATING_SYSTEM", "cudaErrorOperatingSystem"),
    ),
    500: Cause(
        "driver-not-ready",
        "a part of the driver is missing, as in a container on WSL2 whose toolkit is too old",
        "update Docker Desktop (4.31 or later) or NVIDIA's Container Toolkit (1.14.4 or later); "
        "outside a container, have the driver installed again",
        (),
    ),
    802: Cause(
        "driver-not-ready",
        "the fabric manager, which NVSwitch systems need, is not running",
        'tell the admin: "please start nvidia-fabricmanager, in the same version as the driver"',
        ("CUDA_ERROR_SYSTEM_NOT_READY", "cudaErrorSystemNotReady"),
    ),
    DRIVER_MISMATCH: Cause(
        "driver-mismatch",
        "the driver's library and its kernel module have different versions",
        "remove any other libcuda.so.1 from LD_LIBRARY_PATH; if there is none, tell the admin: "
        '"the NVIDIA driver was updated; please reboot this machine"',
        ("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "cudaErrorSystemDriverMismatch"),
    ),
    COMPAT_NOT_SUPPORTED: Cause(
        "driver-mismatch",
        "a forward-compatibility libcuda answered, and this GPU cannot use it",
        "remove the toolkit's `compat` folder from LD_LIBRARY_PATH",
        ("CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE", "cudaErrorCompatNotSupportedOnDevice"),
    ),
    999: Cause(
        "driver-not-ready",
        "the driver failed without a reason, most often because nvidia-uvm is not loaded",
        'tell the admin: "cuInit fails with error 999; please run nvidia-modprobe -u -c 0"',
        ("CUDA_ERROR_UNKNOWN", "cudaErrorUnknown"),
    ),
}


PROHIBITED = Cause(
    "gpu-busy",
    "the GPU's compute mode is Prohibited, so it admits no process",
    'use another GPU, or tell the admin: "please run nvidia-smi -c DEFAULT for this GPU"',
    (),
)


def explain_status(code: int) -> Cause:
    """The cause of a failure to start the driver or to open a GPU, for any code."""
    return CAUSES.get(code) or Cause(
        "driver-not-ready",
        f"the driver failed with error {code}",
        f'tell the admin: "CUDA fails with error {code}; please check nvidia-smi and dmesg"',
        (),
    )
