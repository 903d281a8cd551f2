"""What the operating system says of this machine."""

import functools
import math
import os
import socket

from gpu_env.system import cgroups
from gpu_env.system.native import hardware


def platform() -> str:
    return hardware.platform()


def glibc() -> str | None:
    return hardware.glibc()


def processor() -> str:
    return platform().partition("-")[2]


@functools.cache
def core_count() -> int:
    """The cores that this process may use, which in a job are not all."""
    return math.ceil(min(hardware.usable_cores(), cgroups.limit("cpu")))


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()
