"""What NVIDIA's own toolkit calls its parts, in `version.json` and for pkg-config."""

LISTED_AS = {
    "runtime": ("cuda_cudart", "CUDA Runtime (cudart)"),
    "nvrtc": ("cuda_nvrtc", "CUDA NVRTC"),
    "nvcc": ("cuda_nvcc", "CUDA NVCC"),
    "cccl": ("cuda_cccl", "CUDA C++ Core Compute Libraries"),
    "cupti": ("cuda_cupti", "CUPTI"),
    "nvml": ("cuda_nvml_dev", "CUDA NVML Headers"),
    "nvtx": ("cuda_nvtx", "CUDA NVTX"),
    "profiler": ("cuda_profiler_api", "CUDA Profiler API"),
    "cuobjdump": ("cuda_cuobjdump", "cuobjdump"),
    "cuxxfilt": ("cuda_cuxxfilt", "CUDA cu++ filt"),
    "nvdisasm": ("cuda_nvdisasm", "CUDA nvdisasm"),
    "nvprune": ("cuda_nvprune", "CUDA nvprune"),
    "sanitizer": ("cuda_sanitizer_api", "CUDA Compute Sanitizer API"),
    "gdb": ("cuda_gdb", "CUDA GDB"),
    "nsight": ("nsight_compute", "Nsight Compute"),
    "cublas": ("libcublas", "CUDA cuBLAS"),
    "cufft": ("libcufft", "CUDA cuFFT"),
    "cufile": ("libcufile", "GPUDirect Storage (cufile)"),
    "curand": ("libcurand", "CUDA cuRAND"),
    "cusolver": ("libcusolver", "CUDA cuSOLVER"),
    "cusparse": ("libcusparse", "CUDA cuSPARSE"),
    "npp": ("libnpp", "CUDA NPP"),
    "nvfatbin": ("libnvfatbin", "Fatbin interaction library"),
    "nvjitlink": ("libnvjitlink", "JIT Linker Library"),
    "nvjpeg": ("libnvjpeg", "CUDA nvJPEG"),
}
"""By component, or by the name of a conda package without `cuda-` and `-api`: a key and a title."""

_NPP = ("c", "ial", "icc", "idei", "if", "ig", "im", "ist", "isu", "itc", "s")
_AS_THEIR_LIBRARY = (
    "cuda", "cudart", "nvidia-ml", "nvrtc", "nvToolsExt", "nvfatbin", "nvjpeg",
    "cublas", "cufft", "cufftw", "cufile", "curand", "cusolver", "cusparse",
    *(f"npp{part}" for part in _NPP),
)  # fmt: skip
PKG_CONFIG_NAMES = {**{name: name for name in _AS_THEIR_LIBRARY}, "nvjitlink": "nvJitLink"}
"""Each with its library. NVIDIA adds the release to the name, as in `cudart-12.8`."""
NUMBERED_APART = ("cudnn", "nccl")
"""The components outside the toolkit that pkg-config knows, by their own name and version."""
