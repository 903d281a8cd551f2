"""What the system says of the machine, and of what this process may take of it."""

import ctypes
import os
import re
import resource


def platform() -> str:
    system = os.uname()
    return f"{system.sysname}-{system.machine}".lower()


def glibc() -> str | None:
    try:
        found = re.match(r"glibc ([0-9]+\.[0-9]+)", os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (ValueError, OSError):
        return None
    return found[1] if found else None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def limit(name: str) -> float:
    """A soft limit, by its name after `RLIMIT_`."""
    soft = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))[0]
    return float("inf") if soft == resource.RLIM_INFINITY else soft


def tune_heap(option: int, value: int) -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none.
        mallopt(option, value)
