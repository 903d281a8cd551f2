"""Why a generation that no prefix shows must stay, although gpu-env made all of it."""

import time
from pathlib import Path

from gpu_env.prefix.generations import ManagedPrefix
from gpu_env.prefix.jobs import Jobs
from gpu_env.system.native import mounts

GRACE_DAYS = 30
"""Longer than clusters let a job run."""
_DAY = 86_400


def reason_to_keep(
    managed: ManagedPrefix, generation: Path, jobs: Jobs, grace_days: int = GRACE_DAYS
) -> str | None:
    """As a clause."""
    if grace_days and mounts.is_on_network(managed.hidden):
        until = managed.retired_at(generation) + grace_days * _DAY
        if time.time() < until:
            date = time.strftime("%Y-%m-%d", time.localtime(until))
            return f"a job on another node may use it until {date}"
    return jobs.use_of(generation)
