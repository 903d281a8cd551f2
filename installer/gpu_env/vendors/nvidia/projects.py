"""How NVIDIA names and numbers its projects on PyPI, as constraints for a resolver."""

import re

from gpu_env.model.versions import major

FIRST_WHEEL_WITH_NVCC = 13
"""Before this major, the wheel of that name holds only ptxas and libdevice."""
_LAST_WITH_SUFFIX = 12
"""Up to here a project's name ends in its major, as in nvidia-cublas-cu12."""
_NUMBERED_AS_TOOLKIT = ("nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-cuda-nvcc")
_WITHOUT_SUFFIX = ("cuda-toolkit", "cuda-bindings", "cuda-python")
_ALWAYS_WITH_SUFFIX = ("nvidia-cudnn",)
_LIBRARY = re.compile(
    r"nvidia-(cu|nv|nccl|npp)(?!.*(dsl|frontend|cutlass)).*|cuda-(toolkit|bindings|pathfinder)"
)


def is_library(project: str) -> bool:
    """Whether it is a part of CUDA, which other packages choose for themselves."""
    return bool(_LIBRARY.fullmatch(project))


def ruling_out(cuda_major: int) -> list[str]:
    suffixed, numbered = list(_ALWAYS_WITH_SUFFIX), []
    if cuda_major <= _LAST_WITH_SUFFIX:
        suffixed += [*_NUMBERED_AS_TOOLKIT, "nvidia-cublas"]
    else:
        numbered += [*_NUMBERED_AS_TOOLKIT, "nvidia-cublas", *_WITHOUT_SUFFIX]
    return [
        *(f"{name}-cu{cuda_major}<0" for name in suffixed),
        *(f"{name}!={cuda_major}.*" for name in numbered),
    ]


def from_release(cuda: str) -> list[str]:
    """Within that major, nothing older."""
    if major(cuda) <= _LAST_WITH_SUFFIX:
        return [f"{name}-cu{major(cuda)}>={cuda}" for name in _NUMBERED_AS_TOOLKIT]
    return [f"{name}>={cuda}" for name in _NUMBERED_AS_TOOLKIT]
