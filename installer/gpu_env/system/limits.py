"""The limits that a login node puts on a user's memory and processes."""

import errno
import os
import re
from dataclasses import dataclass

from gpu_env.system.native import hardware

_NO_MEMORY = re.compile(
    "MemoryError|failed to map segment|cannot map zero-fill|bad_alloc|out.of.memory"
    "|cannot allocate|allocation (still )?failed|can't start new thread|pthread",
    re.IGNORECASE,
)
_NO_PROCESS = re.compile(
    "can't start new thread|pthread|Resource temporarily unavailable", re.IGNORECASE
)
HINT = "raise that limit, end other programs of yours, or run the command in a job (`srun`)"


@dataclass(frozen=True)
class _Limit:
    name: str
    option: str
    unit: int
    subject: str
    tight_below: int
    """Under this, work is done in turn, without spare threads."""
    harmless_from: float
    signs: re.Pattern[str]
    """What programs say when they meet it."""

    @property
    def value(self) -> float:
        return hardware.limit(self.name)

    def __str__(self) -> str:
        return f"the limit on {self.subject} (`ulimit {self.option} {self.value // self.unit}`)"


_LIMITS = (
    _Limit("AS", "-v", 1024, "address space", 4 << 30, float("inf"), _NO_MEMORY),
    _Limit("DATA", "-d", 1024, "memory", 1 << 30, float("inf"), _NO_MEMORY),
    # Every thread of every process of the user counts.
    _Limit("NPROC", "-u", 1, "processes and threads", 129, 4097, _NO_PROCESS),
)


def in_force() -> list[_Limit]:
    return [limit for limit in _LIMITS if limit.value < limit.harmless_from]


def tight() -> list[_Limit]:
    return [limit for limit in _LIMITS if limit.value < limit.tight_below]


def behind(message: str, *, was_killed: bool = False) -> str | None:
    """The limits that would explain what a program said, or its death, in words."""
    suspects = [limit for limit in in_force() if limit.signs.search(message)]
    if was_killed:  # C code seldom survives a refusal, or says why.
        suspects = suspects or tight()
    return " or ".join(map(str, suspects)) or None


def is_refusal(error: BaseException) -> bool:
    """Whether the system would not give us memory, a thread or a process."""
    if isinstance(error, OSError) and error.errno:
        return error.errno in (errno.EAGAIN, errno.ENOMEM)
    return isinstance(error, MemoryError) or "can't start new thread" in str(error)


def no_thread() -> OSError:
    return OSError(errno.EAGAIN, f"can't start new thread: {os.strerror(errno.EAGAIN)}")
