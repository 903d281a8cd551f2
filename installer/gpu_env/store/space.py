"""Checking for room before the first byte is fetched."""

import shutil
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from gpu_env.model.errors import GpuEnvError
from gpu_env.model.plan import Wheel
from gpu_env.model.wording import size
from gpu_env.system import machine
from gpu_env.system.disk import over_quota

# More wheels than cores would only hold more spools, and the page cache that they take costs time.
WHEELS_AT_ONCE = 8 if machine.core_count() >= 12 else min(max(machine.core_count(), 2), 4)


def peak(wheels: Iterable[tuple[Wheel, int]], at_once: int) -> int:
    """The most disk that wheels can take, given the bytes that each still has to download."""
    ordered = sorted(wheels, key=lambda pair: -pair[0].size)
    unpacked = list(accumulate(wheel.room for wheel, _ in ordered))
    spools = [spool for _, spool in ordered]
    if at_once == 1:
        return max(map(sum, zip(unpacked, spools, strict=True)), default=0)
    # Spools are then freed in the background, which a slow disk may not keep up with.
    return max(unpacked, default=0) + sum(spools)


def shortage(folder: Path, needed: int) -> str | None:
    """Why `folder` cannot take `needed` more bytes."""
    disk = shutil.disk_usage(folder)
    # Some network file systems report zero for everything.
    if disk.total and disk.free < needed:
        return f"{size(disk.free)} is free"
    return "that is more than your quota has left" if over_quota(folder, needed) else None


def require(folder: Path, needed: int) -> None:
    if reason := shortage(folder, needed):
        raise GpuEnvError(
            f"not enough disk space in {folder}",
            cause=f"this needs {size(needed)} at its peak, and {reason}",
            hint="free some space (`gpu-env gc`), take fewer components with --only, or use "
            "another disk (--prefix, GPU_ENV_HOME)",
        )
