"""The values that describe a machine, and how people spell them."""

import re

from gpu_env.model.errors import InputError
from gpu_env.model.host import PLATFORMS
from gpu_env.model.steps import Steps, lead, run
from gpu_env.model.wording import listed
from gpu_env.vendors.amd.rocm import TARGET, target_of
from gpu_env.vendors.nvidia import jetson
from gpu_env.vendors.nvidia.gpu_names import arch_of

DRIVER = re.compile(rf"[1-9][0-9]{{2,3}}(\.[0-9]{{1,3}}){{1,2}}|{jetson.OLD_DRIVER.pattern}")
RELEASE = re.compile(r"[1-9][0-9]?\.[0-9]")
"""The shape of a CUDA release, and of a compute capability."""
_ARCH = re.compile(r"(?:sm|compute)?[_-]?(?:([1-9][0-9]?)\.|([2-9]|[1-9][0-9]))([0-9])[af]?")


class BadDescription(ValueError):
    """A description is recognised, but wrong. The reader that knows its file reports it."""

    def __init__(self, cause: str, hint: str | Steps | None = None) -> None:
        super().__init__(cause)
        self.hint = hint


def parse_driver(text: str) -> str:
    """A full version, or a branch such as 535. It stays as written: 550.144.03 has a zero."""
    version = text.strip()
    if DRIVER.fullmatch(version) or re.fullmatch(r"[1-9][0-9]{2}", version):
        return version
    what = "a CUDA version" if RELEASE.fullmatch(version) else "something else"
    raise InputError(
        f"{text[:40]!r} is not a driver version",
        cause=f"a driver version looks like 535.104.05, and this looks like {what}",
        hint="give the `Driver Version` that nvidia-smi shows on the GPU machine",
    )


def parse_arch(text: str) -> str:
    """Read 9.0, 90, sm_90, sm_90a and compute_90 as "9.0"."""
    if found := _ARCH.fullmatch(text.strip().lower()):
        return f"{found[1] or found[2]}.{found[3]}"
    known = arch_of(text[:80]) or target_of(text)
    raise InputError(
        f"{text[:40]!r} is not a compute capability",
        cause="a compute capability looks like 8.0, 80 or sm_80",
        hint=f"for that GPU, write --arch {known}"
        if known
        else lead(
            "on the GPU machine,", run("nvidia-smi", "--query-gpu=compute_cap", "--format=csv")
        ),
    )


def parse_gfx(text: str) -> str:
    """Drop the features that ROCm's tools add, as in gfx90a:sramecc+:xnack-."""
    if TARGET.fullmatch(arch := text.strip().lower().partition(":")[0]):
        return arch
    raise InputError(
        f"{text[:40]!r} is not a gfx target",
        cause="a gfx target looks like gfx90a or gfx1100",
        hint="run `rocminfo | grep gfx` on the GPU machine",
    )


def parse_glibc(text: str) -> str:
    """Drop what a distribution adds, as in 2.28-251.el8."""
    if found := re.fullmatch(r"(2\.[0-9]{1,3})([.-][0-9][\w.+~-]*)?", text.strip()):
        return found[1]
    raise InputError(
        f"{text[:40]!r} is not a glibc version",
        cause="a glibc version looks like 2.28",
        hint=lead("on the target,", run("getconf", "GNU_LIBC_VERSION")),
    )


def parse_platform(text: str) -> str:
    if (platform := text.strip().lower()) in PLATFORMS:
        return platform
    raise InputError(
        f"{text[:40]!r} is not a platform",
        cause="NVIDIA publishes no wheels under that name",
        hint=f"give {listed(PLATFORMS, 'or')}",
    )
