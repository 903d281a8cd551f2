"""The operating system that we run on, and what is left out there. `run` imports this module."""

import sys

from gpu_env.model.errors import InputError

LINUX, WINDOWS = "linux", "windows"
SYSTEM = WINDOWS if sys.platform == "win32" else LINUX
"""Tables that differ between the two are keyed by this. Calls go through `system.native`."""
LIBRARY_PATH = {LINUX: "LD_LIBRARY_PATH", WINDOWS: "PATH"}[SYSTEM]
"""The variable that lists where libraries are looked for."""

_IN_WSL = "use gpu-env for Linux, in WSL2"
_LEFT_OUT: dict[str, dict[str, tuple[str, str]]] = {
    LINUX: {},
    WINDOWS: {
        "module": ("Lmod and Environment Modules serve Linux", "use `gpu-env activate`"),
        "fleet": ("it needs Slurm", "run it on the cluster"),
        "export": ("it writes for Linux and its containers", _IN_WSL),
        "doctor --run": ("it watches a job through Linux's /proc", "save its output, for --log"),
        "a site": ("sharing one needs Linux's links and rights", "share a --wheelhouse"),
        "compat": ("NVIDIA has a forward-compatibility driver only for Linux", "update the driver"),
        "compiler": ("nvcc needs Visual Studio there", f"install NVIDIA's toolkit, or {_IN_WSL}"),
    },
}


def system_of(platform: str) -> str:
    """Such as "linux" for "linux-x86_64"."""
    return platform.partition("-")[0]


def has(feature: str) -> bool:
    return feature not in _LEFT_OUT[SYSTEM]


def require(feature: str, system: str = SYSTEM) -> None:
    if refusal := _LEFT_OUT.get(system, {}).get(feature):
        cause, hint = refusal
        raise InputError(f"{feature} is not available on {system.title()}", cause=cause, hint=hint)
