"""Why a job may have done more than watching it from outside shows."""

import os
from collections.abc import Collection

from gpu_env.doctor.command_files import CommandFiles
from gpu_env.doctor.diagnoses import gpu_use
from gpu_env.system.watch.observer import Observation
from gpu_env.vendors.nvidia.driver_files import BARE_LIBCUDA


def unlisted(loaded: Collection[str]) -> str | None:
    for library, device, reason in gpu_use.UNLISTED:
        if os.path.exists(device) and gpu_use.has_library(loaded, library):
            return reason
    return None


def elsewhere(seen: Observation, named: CommandFiles) -> str | None:
    launcher = named.launcher(image.executable for image in seen.loaded)
    return launcher and f"what {launcher} starts may be out of sight"


def of_the_driver(seen: Observation, named: CommandFiles) -> str | None:
    """Why the job may have loaded the driver unseen."""
    if reason := elsewhere(seen, named):
        return reason
    if seen.has_closed_process:
        return "one of its processes is setuid or another user's"
    if any(os.path.basename(name).startswith(BARE_LIBCUDA) for name in (*seen.opened, *seen.asked)):
        return "it was not seen in time"
    if not seen.entry:
        return "its requests for libraries could not be watched"
    if not seen.starts:
        return "it is static or setuid"
    return None
