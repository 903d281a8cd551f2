"""The paths and the variables by which every folder knows a prefix.

`run` imports this module, so it must stay quick to import.
"""

import os

RECORD = "gpu-env.json"
HIDDEN_SUFFIX = ".gpu-env"
"""How the name ends of the hidden folder that holds a prefix's generations."""
VENDORS = "etc/OpenCL/vendors"
"""The folder of `.icd` files, under `/` or under a prefix."""
POCL = "opt/pocl"
"""conda's PoCL and all that it needs, on no search path."""
POCL_CONFIG = POCL + "/bin/clang.cfg"
"""Names PoCL's linker. Its built-in Clang reads this from the folder of POCL_PATH_CLANG."""
DEBUGGER = "opt/cuda-gdb"
FOR_LINKER = "lib/for-linker"
"""Links to the libraries in `lib`, for `-lNAME` to find.

CMake leaves each folder that a compiler searches out of a program's RPATH, so that cannot be `lib`.
"""
PKG_CONFIG = "lib/pkgconfig"
TOOLKIT = "version.txt"
NVCC = "bin/nvcc"
NO_NVCC = "no-nvcc"
"""The folder of the script that answers to `nvcc` where a prefix has none."""
CMAKE_PROGRAMS = "etc/cmake"
"""The folder of the `nvcc` that only tells CMake where the toolkit is."""

OWN_FOLDERS = "GPU_ENV_OWN"
ACTIVE = "GPU_ENV_ACTIVE"
"""Holds the prefix to undo. GPU_ENV cannot serve, since users set it to choose a default."""
OLD = "GPU_ENV_OLD_"
"""Before a variable's name: the value that we replaced. Absent where there was none."""


def is_path(text: str) -> bool:
    """As against a bare name."""
    return "/" in text or os.sep in text


def slashed(path: str) -> str:
    """With `/` between its parts, which Windows takes too. `programs` holds every path so."""
    return path.replace(os.sep, "/")


def is_inside(path: str, folder: str) -> bool:
    """Or the folder itself, by the text alone. Windows has two separators, and ignores case."""
    return os.path.normcase(f"{path}/").startswith(os.path.normcase(f"{folder}/"))
