"""The headers and libraries that NVIDIA's wheels have put in a venv, as a build must name them."""

import os
import re
from collections.abc import Sequence
from glob import escape, glob

from gpu_env.vendors.nvidia import sonames

_VERSIONED = re.compile(r"(lib.+\.so)(\.\d+)+")
_NOT_FOR_BUILDS = ("__init__.py", "__pycache__", "libOpenCL.so.1")


def wheel_files(site_dirs: Sequence[str], cuda_major: int) -> dict[str, str]:
    """Each name with its path. Wheels lack the `libcublas.so` that `-lcublas` looks for."""
    files: dict[str, str] = {}
    for root in _roots(site_dirs, cuda_major):
        for path in _inside(f"{root}/include") + _inside(f"{root}/lib"):
            name = os.path.basename(path)
            library = sonames.parse(name)
            if name in _NOT_FOR_BUILDS or (library and not _is_of(library, cuda_major)):
                continue
            files.setdefault(name, path)
            if versioned := _VERSIONED.fullmatch(name):
                files.setdefault(versioned[1], path)
    return files


def _roots(site_dirs: Sequence[str], cuda_major: int) -> list[str]:
    """From CUDA 13 on most wheels share one folder. A venv may hold those of two majors."""
    shared = [f"{site_dir}/nvidia/cu{cuda_major}" for site_dir in site_dirs]
    apart = []
    for root in (root for site_dir in site_dirs for root in _inside(f"{site_dir}/nvidia")):
        libraries = list(filter(None, map(sonames.parse, _inside(f"{root}/lib"))))
        is_ours = not libraries or any(_is_of(library, cuda_major) for library in libraries)
        if is_ours and not re.fullmatch(r"cu\d+", os.path.basename(root)):
            apart.append(root)
    return shared + apart


def _is_of(library: sonames.Soname, cuda_major: int) -> bool:
    return cuda_major in (library.cuda_majors or [cuda_major])


def _inside(folder: str) -> list[str]:
    return sorted(glob(f"{escape(folder)}/*"))
