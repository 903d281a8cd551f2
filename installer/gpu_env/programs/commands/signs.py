"""What an inspected program shows: CUDA, OpenCL, or that it may run something else."""

import mmap
import os
import re
from contextlib import suppress
from glob import escape, glob

from gpu_env.model.opencl import THE_LOADER
from gpu_env.model.program import SYSTEM_FOLDERS, Program
from gpu_env.programs.files import Files
from gpu_env.vendors.nvidia import sonames

_STARTS_OTHERS = re.compile(r"f?exec[lv]\w{0,4}|posix_spawnp?|system|popen|dlm?open")
_GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util))\.so\.\d")
_OPENCL = THE_LOADER or "libOpenCL.so"


def shows_cuda(program: Program) -> bool:
    """In a venv, a mere name is no sign: bindings hold them all."""
    if program.code or any(framework.on_gpu for framework in program.frameworks):
        return True
    if program.site_dirs and program.form != "executable":
        return bool(program.copies)
    return any(sonames.parse(link.name) for _, link in program.links())


def awaits_a_library(program: Program) -> bool:
    """Whether an executable lacks a library that is not ours to give, and that may need CUDA."""
    return program.form == "executable" and any(
        link.how == "needed" and not link.found and not sonames.is_gpu_library(link.name)
        for _, link in program.links()
    )


def may_run_others(program: Program) -> bool:
    """Whether it can start a program or load a plug-in. A static executable does not tell."""
    files = Files()
    imports = [files.symbols(path, False) for path in _own_files(program)]
    return not imports[0] or any(_STARTS_OTHERS.fullmatch(n) for names in imports for n in names)


def _own_files(program: Program) -> list[str]:
    links = (link for _, link in program.links() if not _GLIBC.fullmatch(link.name))
    return [program.path, *(link.found.path for link in links if link.found)]


def uses_opencl(program: Program) -> bool:
    """Many a conda environment holds an OpenCL loader that nothing uses, so there it is no sign."""
    if program.form != "executable" and program.site_dirs:
        return _has(program, "pyopencl") and not _has(program, "gpu-env")
    if any(link.name.startswith(("libOpenCL", _OPENCL)) for _, link in program.links()):
        return True
    if program.form != "executable" or shows_cuda(program):
        return False
    others = (path for path in _own_files(program) if not path.startswith(SYSTEM_FOLDERS))
    return any(holds_text(path, _OPENCL) for path in others)


def shares_pyopencl(program: Program) -> bool:
    """gpu-env depends on pyopencl, so in its own venv only the user's code can tell."""
    return _has(program, "pyopencl") and _has(program, "gpu-env")


def _has(program: Program, name: str) -> bool:
    return any(distribution.name == name for distribution in program.distributions)


def brings_opencl_driver(program: Program) -> bool:
    folders = [f"{site_dir}/pyopencl/.libs" for site_dir in program.site_dirs]
    folders += [f"{program.environment}/etc/OpenCL/vendors"] if program.environment else []
    return any(glob(f"{escape(folder)}/*.icd") for folder in folders)


def holds_text(path: str, text: str) -> bool:
    if os.path.isfile(path):
        with (
            suppress(OSError, ValueError),
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return data.find(text.encode()) >= 0
    return False
