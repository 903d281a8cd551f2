"""One row for each component of NVIDIA's: its names, and its libraries' on Linux and Windows.

Which versions exist is in the manifests.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

CUDA_MAJORS = range(11, 14)
CUDNN_MAJORS = range(8, 10)

LIBRARY_STARTS = "cu|nv|nccl|npp|tensorrt"
"""How every stem below starts, for searches through whole binaries and logs."""


@dataclass(frozen=True)
class Component:
    name: str
    stems: str = ""
    """A pattern for its libraries' names, between `lib` and `.so`."""
    dll: str = "{}64"
    """What Windows calls each of those, before `_`, a version and `.dll`."""
    title: str | None = None
    """What messages call it, where that is not its name."""
    other_names: tuple[str, ...] = ()
    """What people, and the extras of `cuda-toolkit`, also call it."""
    numbered_as_toolkit: bool = False
    """Whether the first number of its sonames is CUDA's major."""
    toolkits: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """Otherwise, the CUDA majors that have each such number."""
    has_minor_in_soname: bool = False
    """Whether a soname of its may hold two numbers."""
    long_sonames: Mapping[tuple[str, int], str] = field(default_factory=dict)
    """By stem and major, the two numbers that a longer version is cut to."""
    opens_parts: tuple[str, ...] = ()
    """The stems that open its other libraries at run time."""
    imports_from: tuple[str, ...] = ()
    """The components whose newest symbols it imports, from CUDA 12 on."""
    is_tool: bool = False
    """Whether its wheels are numbered as the toolkit, and may hold no library."""


_ROWS = (
    Component(
        "runtime",
        "cudart",
        other_names=("cudart",),
        numbered_as_toolkit=True,
        has_minor_in_soname=True,
        long_sonames={("cudart", 11): "11.0"},
    ),
    Component(
        "nvrtc",
        "nvrtc|nvrtc-builtins",
        numbered_as_toolkit=True,
        has_minor_in_soname=True,
        long_sonames={("nvrtc", 11): "11.2"},
        opens_parts=("nvrtc",),
    ),
    Component("cublas", "cublas|cublasLt|nvblas", numbered_as_toolkit=True),
    Component(
        "cudnn",
        r"cudnn(_\w+)?",
        title="cuDNN",
        opens_parts=("cudnn", "cudnn_graph"),
    ),
    Component("cufft", "cufftw?", toolkits={10: (10, 11), 11: (12,), 12: (13,)}),
    Component("curand", "curand"),
    Component(
        "cusolver",
        "cusolver(Mg)?",
        toolkits={10: (10,), 11: (11, 12), 12: (13,)},
        imports_from=("cublas", "nvjitlink"),
    ),
    Component(
        "cusparse",
        "cusparse",
        toolkits={10: (10,), 11: (11,), 12: (12, 13)},
        imports_from=("nvjitlink",),
    ),
    Component("cusparselt", "cusparseLt", dll="{}"),
    # libcutensorMp and cuDSS's layers are plugins, which need NCCL, MPI or OpenMP.
    Component("cutensor", "cutensor(Mg)?", title="cuTENSOR"),
    Component("cudss", "cudss", title="cuDSS"),
    Component("nvcomp", "nvcomp(_cpu)?", title="nvCOMP", other_names=("libnvcomp",)),
    Component(
        "tensorrt-lean", "nvinfer_lean|nvinfer_vc_plugin", dll="{}", other_names=("nvinfer_lean",)
    ),
    Component("tensorrt-rtx", "tensorrt(_onnxparser)?_rtx", dll="{}"),
    Component("nvjitlink", "nvJitLink", dll="{}", numbered_as_toolkit=True),
    Component("nvfatbin", "nvfatbin", dll="{}", numbered_as_toolkit=True),
    Component("nvtx", "nvToolsExt|nvtx3interop", other_names=("nvtoolsext",)),
    Component("nvcc", "nvvm", other_names=("ptxas",), is_tool=True),
    Component("cccl", other_names=("thrust",), is_tool=True),
    Component("cupti", "cupti", numbered_as_toolkit=True, has_minor_in_soname=True),
    Component("nccl", "nccl"),
    Component("nvshmem", "nvshmem_host"),
    Component("cufile", "cufile"),
    Component("nvjpeg", "nvjpeg"),
    Component("npp", r"npp[cis]\w*"),
)
COMPONENTS = {row.name: row for row in _ROWS}
WITH_LIBRARIES = {row.name: row for row in _ROWS if row.stems}
TOOLS = {row.name for row in _ROWS if row.is_tool}

_PROJECT = re.compile(
    r"nvidia-(?:cuda-|lib(?=nvcomp))?(.+?)(?:-api|-dev)?(?:-cu[0-9]+)?"
    r"|(cutensor)-cu[0-9]+"
    r"|(tensorrt(?:-lean|-rtx)?)(?:-cu[0-9]+)?-libs"
)
_OTHER_PROJECTS = {"pocl-binary-distribution": "pocl"}


def component_of(project: str) -> str:
    """Shorten "nvidia-cuda-runtime-cu11" to "runtime". Others' projects keep their names."""
    name = canonicalize_name(project)
    match = _PROJECT.fullmatch(name)
    return "".join(match.groups("")) if match else _OTHER_PROJECTS.get(name, name)


def usual_name(word: str) -> str:
    """Read "cudart" as "runtime". Any other word stays as it is."""
    return next((row.name for row in _ROWS if word in row.other_names), word)


def title_of(name: str) -> str:
    return COMPONENTS.get(name, Component(name)).title or name
