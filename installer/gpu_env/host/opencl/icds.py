"""Read `.icd` files as loaders do, and know the libraries that vendors install."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpu_env.model.opencl import LIST_VARIABLE, THE_LOADER, Icd
from gpu_env.model.prefix_paths import OLD, VENDORS
from gpu_env.programs.elf import Elf
from gpu_env.programs.files import Files
from gpu_env.programs.loader.paths import read_loader_paths
from gpu_env.programs.loader.search import Mapped, Search
from gpu_env.system.files import decode, read_start
from gpu_env.system.prefixes import is_environment

_INTEL = (
    "/usr/lib64/intel-opencl/libigdrcl.so",
    "/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so",
)
USUAL_GPU_LIBRARIES = {
    "nvidia": ("libnvidia-opencl.so.1",),
    "amd": ("libamdocl64.so",),
    "intel": _INTEL,
}
"""What vendors write in their own `.icd` files. No machine has one library under two of these."""
LIBRARIES = USUAL_GPU_LIBRARIES | {
    "amd": (
        "libamdocl64.so",
        "/opt/rocm/lib/libamdocl64.so",
        "/opt/rocm/opencl/lib/libamdocl64.so",
        "/opt/amdgpu-pro/lib64/libamdocl64.so",
        "/opt/amdgpu-pro/lib/x86_64-linux-gnu/libamdocl64.so",
    ),
    "intel": (*_INTEL, "/usr/local/lib/intel-opencl/libigdrcl.so", "libigdrcl.so"),
    "rusticl": ("libRusticlOpenCL.so.1",),
    "clover": ("libMesaOpenCL.so.1",),
    "pocl": ("libpocl.so.2",),
}
"""Where to look for each vendor's library, in order."""
if THE_LOADER:
    LIBRARIES = USUAL_GPU_LIBRARIES = {"system": (THE_LOADER,)}

_FOLDER_VARIABLE = "OCL_ICD_VENDORS"
_LONGEST_ICD = 4096


def vendors_of(environ: Mapping[str, str]) -> Path:
    """Where a program with these variables looks for `.icd` files."""
    folder = Path(environ.get("OPENCL_VENDOR_PATH") or f"/{VENDORS}")
    given = environ.get(_FOLDER_VARIABLE)
    # ocl-icd looks for a bare `x.icd` in the vendors folder, and only then in the working one.
    if given and _is_icd(given) and "/" not in given and os.path.exists(folder / given):
        return folder / given
    return Path(given) if given else folder


def lacks_slash(environ: Mapping[str, str]) -> bool:
    given = environ.get(_FOLDER_VARIABLE, "")
    return os.path.isdir(given) and not given.endswith("/")


def entries_of(environ: Mapping[str, str]) -> list[Icd]:
    """The folder's entries, and the libraries that newer loaders take beside them."""
    if THE_LOADER:
        return [Icd(THE_LOADER, "the registry")] if any(find_library(THE_LOADER)) else []
    libraries = filter(None, environ.get(LIST_VARIABLE, "").split(":"))
    return [*read_icds(vendors_of(environ)), *(Icd(name, LIST_VARIABLE) for name in libraries)]


def before_activation(environ: Mapping[str, str]) -> Mapping[str, str]:
    """The host's own OpenCL settings, even inside an environment of ours."""
    if not is_private(vendors_of(environ)):
        return environ
    replaced = (_FOLDER_VARIABLE, LIST_VARIABLE)
    return {**environ, **{name: environ.get(OLD + name, "") for name in replaced}}


def is_private(vendors: Path) -> bool:
    return vendors.match(VENDORS) and is_environment(str(vendors.parents[2]))


def read_icds(vendors: Path) -> list[Icd]:
    """The entries of a folder. The ocl-icd loader also takes one `.icd` file, or one library."""
    try:
        return [_read(vendors / name) for name in sorted(os.listdir(vendors)) if _is_icd(name)]
    except (FileNotFoundError, NotADirectoryError):
        if _is_icd(vendors.name):
            return [_read(vendors)]
        return [Icd(str(vendors), _FOLDER_VARIABLE)] if ".so" in vendors.name else []
    except OSError as error:
        return [Icd("", str(vendors), f"cannot be read ({error.strerror})")]


def _is_icd(name: str) -> bool:
    return name.endswith(".icd")


def _read(path: Path) -> Icd:
    try:
        data = read_start(path, _LONGEST_ICD + 1, wait=False)
    except OSError as error:
        return Icd("", str(path), f"cannot be read ({error.strerror})")
    library = decode(data).strip().partition("\n")[0].strip()
    if len(data) > _LONGEST_ICD or not library.isprintable():
        return Icd("", str(path), "does not hold a library's name")
    if not library:
        return Icd("", str(path), "is empty")
    if data.partition(b"\n")[0] != library.encode():
        flaw = "has a space, a blank line, a Windows line ending or a byte-order mark in it"
        return Icd(library, str(path), flaw)
    return Icd(library, str(path), has_more_lines=bool(data.partition(b"\n")[2]))


def find_library(name: str) -> Iterator[str]:
    """The files that answer to a name or a path, in the order of the library search."""
    system = read_loader_paths(os.environ)
    yield from (path for path in system.preloads if os.path.basename(path).startswith(name))
    any_program = Mapped("", Elf(system.machine), origin="")
    yield from (found.path for found in Search(Files(), system).candidates(name, any_program))
