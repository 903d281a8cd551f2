"""The names under which programs ask for NVIDIA's libraries, for where a pattern will not do."""

from collections.abc import Iterator

from gpu_env.vendors.nvidia import driver_files
from gpu_env.vendors.nvidia.components import CUDA_MAJORS, CUDNN_MAJORS

# Old programs and new ones also ask for majors that no kind holds.
_CUDA = [str(major) for major in range(CUDA_MAJORS.start - 1, CUDA_MAJORS.stop + 1)]
_RELEASES = [f"{major}.{minor}" for major in ("9", *_CUDA) for minor in range(10)]
_BEFORE_11 = ["9.0", "9.1", "9.2", "10.0", "10.1", "10.2"]
_CUDNN = [str(major) for major in range(CUDNN_MAJORS.start - 1, CUDNN_MAJORS.stop + 1)]
_SMALL = ["0", "1", "2", "3", "4", "5"]

_VERSIONS = {
    "cudart": [*_CUDA, *_BEFORE_11, "11.0"],
    "nvrtc nvrtc-builtins cupti": [*_CUDA, *_RELEASES],
    "cublas cufft curand cusolver cusparse": [*_CUDA, *_BEFORE_11],
    "cublasLt nvblas cufftw cusolverMg nvJitLink nvfatbin nvjpeg": _CUDA,
    "nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps": _CUDA,
    "cudnn cudnn_adv cudnn_cnn cudnn_ops cudnn_graph cudnn_heuristic": _CUDNN,
    "cudnn_engines_precompiled cudnn_engines_runtime_compiled": _CUDNN,
    "cudnn_adv_infer cudnn_cnn_infer cudnn_ops_infer": ["8"],
    "cudnn_adv_train cudnn_cnn_train cudnn_ops_train": ["8"],
    "cusparseLt cutensor cutensorMg cudss nvcomp nvvm nccl nvshmem_host cufile nvToolsExt": _SMALL,
}

# Frameworks try the libraries whose stems start so, and go on without them.
_OPTIONAL = (
    *("cupti", "nvToolsExt", "nvtx3", "cufile", "nccl", "cutensor", "cusparseLt", "nvshmem"),
    *("nvjpeg", "cudss", "nvcomp", "nvidia-ml", "nvinfer", "tensorrt", "nvfatbin"),
)
OPTIONAL_FOR = {"nvrtc": "cublasLt"}
"""By its stem, a library that another tries, and goes on without."""


def is_optional(name: str) -> bool:
    return any(name.startswith(f"lib{start}") for start in _OPTIONAL)


def usual_names() -> Iterator[str]:
    yield from driver_files.LIBRARIES
    for stems, versions in _VERSIONS.items():
        for stem in stems.split():
            yield f"lib{stem}.so"
            yield from (f"lib{stem}.so.{version}" for version in versions)
