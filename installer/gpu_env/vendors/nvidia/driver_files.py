"""What NVIDIA's driver is called on a machine, and where it lies."""

from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS

_NAMES = {LINUX: ("libcuda.so.1", "libnvidia-ml.so.1"), WINDOWS: ("nvcuda.dll", "nvml.dll")}
LIBCUDA, NVML = _NAMES[SYSTEM]
BARE_LIBCUDA = "libcuda.so"
LIBRARIES = (BARE_LIBCUDA, LIBCUDA, "libnvidia-ml.so", NVML)
DEVICES = ("dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia[0-9]*")

_ON_LINUX = (
    "/usr/lib/wsl/lib",
    "/usr/lib64-nvidia",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
)
UNUSUAL_FOLDERS: tuple[str, ...] = {LINUX: _ON_LINUX, WINDOWS: ()}[SYSTEM]
"""Where WSL2, Colab, Kubernetes and NixOS put it, and a program's path may not lead."""
PATH_IN_A_CONTAINER = "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"
"""NVIDIA's images have these on the library path, and some clusters mount the driver there."""
VISIBLE = "CUDA_VISIBLE_DEVICES"
"""The variable by which it hides GPUs from a program."""
