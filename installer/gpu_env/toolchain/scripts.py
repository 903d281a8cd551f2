"""The files that we write into a prefix for its compiler, or for the lack of one.

Each finds the prefix from its own path, so that every install of one lock has the same bytes.
"""

import re
from collections.abc import Collection
from pathlib import Path

from gpu_env.model.prefix_paths import CMAKE_PROGRAMS, FOR_LINKER, NO_NVCC, NVCC, TOOLKIT
from gpu_env.system.templates import fill

REBUILD = {"DIST_EXTRA_CONFIG": str(Path(__file__).parent / "templates/rebuild.cfg")}
"""Makes setuptools compile a folder that it has built before."""

_PROFILE = "bin/nvcc.profile"
_GCC = re.compile(r"opt/gcc/bin/((\w+)-[\w-]*linux-gnu)-g\+\+")
_COMPILERS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++"}
_ARCHIVERS = ("ar", "ranlib")


def toolchain_files(paths: Collection[str]) -> dict[str, str]:
    """Each file's text, by its path in a prefix that holds `paths`."""
    texts = {}
    if NVCC in paths and _PROFILE not in paths:
        texts[_PROFILE] = fill(__file__, "nvcc.profile", FOR_LINKER=FOR_LINKER)
        if any(path.startswith("include/cccl/") for path in paths):
            texts[_PROFILE] += 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'
    if TOOLKIT in paths and NVCC not in paths:
        texts[f"{NO_NVCC}/nvcc"] = fill(__file__, "no-nvcc.sh")
        texts[f"{CMAKE_PROGRAMS}/nvcc"] = fill(__file__, "cmake-nvcc.sh")
    if found := next(filter(None, map(_GCC.fullmatch, paths)), None):
        texts["opt/gcc/gpu-env.specs"] = fill(
            __file__, "gcc.specs", MULTIARCH=f"{found[2]}-linux-gnu"
        )
        for name, tool in _COMPILERS.items():
            texts[f"bin/{name}"] = fill(__file__, "gcc.sh", TOOL=f"{found[1]}-{tool}")
        for name in _ARCHIVERS:
            texts[f"bin/{name}"] = fill(__file__, "tool.sh", TOOL=f"{found[1]}-{name}")
    return texts
