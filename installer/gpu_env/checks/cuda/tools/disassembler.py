"""cuobjdump and nvdisasm show the machine code of our kernel. That needs no GPU."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpu_env.checks.cuda.api import nvrtc
from gpu_env.checks.cuda.api.binding import Library
from gpu_env.checks.cuda.libraries import PrefixLibraries
from gpu_env.checks.cuda.tools.running import ToolFailed, run_tool
from gpu_env.host import isolation
from gpu_env.prefix.variables import activated

COMPILERS = ("nvrtc", "compiler")
"""It needs one of these components."""
_ARCH = 80  # Every kind compiles for it.
_INSTRUCTION = re.compile(r"(?m)^\s*/\*[0-9a-f]{4}\*/\s+\S")
_PATIENCE = 6


def check(libraries: PrefixLibraries) -> str:
    with tempfile.TemporaryDirectory(prefix="gpu-env-") as folder:
        cubin = os.path.join(folder, "kernel.cubin")
        if "nvrtc" in libraries.installed:
            env = activated(libraries.prefix, os.environ)
            outcome = isolation.call(_compile, (libraries, cubin), env=env, patience=_PATIENCE)
            if not outcome.replies:
                raise ToolFailed(f"NVRTC made no kernel to disassemble: it {outcome.death}")
        else:
            source = str(nvrtc.DETERMINANT_KERNEL)
            run_tool(libraries.prefix, "nvcc", "-cubin", f"-arch=sm_{_ARCH}", source, "-o", cubin)
        said = run_tool(libraries.prefix, "cuobjdump", "-sass", cubin)
    count = len(_INSTRUCTION.findall(said))
    if not (count and re.search(r"(?s)Function : determinant\b.*\bEXIT\b", said)):
        raise ToolFailed("cuobjdump did not show our kernel", said)
    return f"cuobjdump and nvdisasm show the {count} instructions of our kernel for sm_{_ARCH}"


def _compile(job: tuple[PrefixLibraries, str]) -> Iterator[int]:
    libraries, cubin = job
    compiler = Library(nvrtc.API, libraries.path_of(nvrtc.API.stem))
    yield Path(cubin).write_bytes(nvrtc.compile_cubin(compiler, nvrtc.DETERMINANT_KERNEL, _ARCH))
