"""`load` and `nvrtc`, the checks that need no GPU. These functions run in a child process."""

import functools
import os
from collections.abc import Iterator
from dataclasses import replace

from gpu_env.checks.cuda.api import nvrtc
from gpu_env.checks.cuda.api.binding import Library
from gpu_env.checks.cuda.libraries import PrefixLibraries, stem_of
from gpu_env.checks.cuda.registry import gpu_check_ids
from gpu_env.checks.cuda.replies import Batch, HostFault, JobDone, Reply, attempt
from gpu_env.model.wording import listed, size
from gpu_env.system.native import loader
from gpu_env.vendors.nvidia import driver_files, sonames

_MOST_NAMED = 2
# These serve other libraries and programs, and compute nothing of their own.
_USED_BY_OTHERS = ("runtime", "nvrtc", "nvcc", "nvvm", "nvjitlink", "nvtx", "compiler")


def load(batch: Batch) -> Iterator[Reply]:
    """Each job is a component."""
    libraries = batch.libraries
    for component in batch.jobs:
        paths = libraries.components[component]
        # Beside NVIDIA's libraries lie plugins, which need MPI, InfiniBand and the like.
        paths = [path for path in paths if sonames.parse(path)] or paths
        waiting: list[str] = []
        work = functools.partial(_load_all, libraries, paths, waiting)
        finding = attempt("load", libraries, stem_of(paths[0]), work)
        if finding.status == "pass" and not finding.library:  # It is waiting for a driver.
            finding = replace(finding, status="skip")
        elif finding.status == "pass" and component not in (*gpu_check_ids(), *_USED_BY_OTHERS):
            note = "only loaded: no check computes with it"
            finding = replace(finding, summary=f"{finding.summary} ({note})")
        yield JobDone(component, replace(finding, is_notable=True) if waiting else finding)


def compile_kernel(batch: Batch) -> Iterator[Reply]:
    libraries = batch.libraries

    def work() -> str:
        compiler = Library(nvrtc.API, libraries.path_of(nvrtc.API.stem))
        arch = max(nvrtc.supported_archs(compiler))
        cubin = nvrtc.compile_cubin(compiler, nvrtc.DETERMINANT_KERNEL, arch)
        if not cubin.startswith(b"\x7fELF"):
            raise OSError(f"NVRTC gave {size(len(cubin))} that are no cubin")
        return f"NVRTC {nvrtc.version(compiler)} compiles a kernel to a cubin for sm_{arch}"

    yield JobDone("nvrtc", attempt("nvrtc", libraries, nvrtc.API.stem, work))


def _load_all(libraries: PrefixLibraries, paths: list[str], waiting: list[str]) -> str:
    """Adds to `waiting` those that need a driver."""
    loaded = []
    for path in paths:
        name = os.path.basename(path)
        try:
            loader.load(f"{libraries.prefix}/{path}")
            loaded.append(name)
        except OSError as error:
            lacked = str(error).partition(": cannot")[0]
            if lacked not in driver_files.LIBRARIES:
                raise OSError(f"{name} does not load: {error}") from error
            _require_no_driver(name, lacked)
            waiting.append(name)
    if len(loaded) > _MOST_NAMED:
        loaded[1:] = [f"{len(loaded) - 1} more"]
    parts = [f"loaded {listed(loaded)} from the prefix"] if loaded else []
    parts += [f"{listed(waiting)} can load only where there is a driver"] if waiting else []
    return "; ".join(parts)


def _require_no_driver(name: str, lacked: str) -> None:
    """cuDNN 8.5 asks for a bare libcuda.so, which WSL2 and some containers do not offer."""
    try:
        loader.load(f"{lacked}.1")
    except OSError:
        return
    raise HostFault(
        f"{name} needs {lacked}, and the loader finds the driver only as {lacked}.1",
        f"add a folder that holds {lacked} to LD_LIBRARY_PATH: on WSL2, /usr/lib/wsl/lib; "
        f"elsewhere, one of your own with a link of that name to the driver's {lacked}.1",
    )
