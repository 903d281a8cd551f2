"""Running a prefix's tool, and telling a host that forbids it from a tool that is broken."""

import os
import re
from collections.abc import Callable

from gpu_env.checks.cuda.replies import MEND
from gpu_env.model.finding import Finding
from gpu_env.model.steps import Remedy, tell_the_admin
from gpu_env.prefix.variables import activated
from gpu_env.system.commands import run_program

_SECONDS = 180
_LONGEST_COMPLAINT = 300
_FORBIDDEN: tuple[tuple[str, str, Remedy], ...] = (
    (
        "ERR_NVGPUCTRPERM",
        "the driver keeps the GPU's performance counters for root",
        tell_the_admin("load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0"),
    ),
    (
        "driver resource was unavailable",
        "another profiler, such as DCGM, holds the GPU's performance counters",
        tell_the_admin("run `dcgmi profile --pause` while I profile"),
    ),
    (
        "(?:open|create) .*lock file|InterprocessLockFailed",
        "ncu's lock file in the temporary folder is another user's",
        "set TMPDIR to a folder of your own",
    ),
    (
        "must not contain whitespace|from LD_PRELOAD cannot be preloaded",
        "it cannot work from a path that has a space",
        "install with a --prefix that has none",
    ),
    (
        "ptrace: Operation not permitted|Could not trace the inferior",
        "this host forbids tracing a process",
        "in a container, start it with `--cap-add=SYS_PTRACE`",
    ),
    (
        "used for display|CUDBG_ERROR_(?:ALL|SOME)_DEVICES_WATCHDOGGED",
        "this GPU drives a display, so it cannot be stopped",
        None,
    ),
    (
        "Failed to initialize WDDM debugger interface",
        "Windows has the GPU's debugger interface switched off",
        "have Windows' administrator enable it, as the manual of Compute Sanitizer says",
    ),
    (
        "Device not supported|not supported on (?:this )?device|LibraryNotLoaded"
        "|Profiling is not supported|CUDBG_ERROR_INVALID_DEVICE",
        "it does not support this GPU, or the way in which the host shares it",
        None,
    ),
    (
        "driver (?:version )?is (?:not compatible|incompatible)|Incompatible CUDA driver"
        "|CUDBG_ERROR_INCOMPATIBLE|requires a newer (?:CUDA )?driver",
        "it does not work with this driver",
        "use a kind nearer to the driver's CUDA, which `gpu-env kinds` shows",
    ),
    (
        r"libcudadebugger\.so",
        "the driver's libcudadebugger.so.1 is missing, as in some containers",
        tell_the_admin("install the whole NVIDIA driver, or update the container toolkit"),
    ),
)


class ToolFailed(Exception):
    def __init__(self, what: str, said: str = "") -> None:
        lines = [line.strip(" =") for line in said.splitlines() if line.strip(" =")]
        complaint = next((line for line in lines if "error" in line.lower()), "".join(lines[-1:]))
        super().__init__(f"{what}: {complaint[-_LONGEST_COMPLAINT:]}" if complaint else what)
        self.said = said


def run_tool(prefix: str, name: str, *arguments: str, may_fail: bool = False) -> str:
    """All that it printed."""
    command = [f"{prefix}/bin/{name}", *arguments]
    done = run_program(command, _SECONDS, env=activated(prefix, os.environ))
    said = done.out + done.err
    if done.code is None:
        raise ToolFailed(f"{name} did not finish in {_SECONDS} s", said)
    if done.code and not may_fail:
        raise ToolFailed(f"{name} exited with {done.code}", said)
    return said


def judged(id: str, work: Callable[[], str]) -> Finding:
    try:
        return Finding(id, "pass", work())
    except ToolFailed as failure:
        for pattern, reason, fix in _FORBIDDEN:
            if re.search(pattern, failure.said, re.IGNORECASE):
                return Finding(id, "skip", f"did not run: {reason}", fix, is_notable=True)
        return Finding(id, "fail", str(failure), MEND)
