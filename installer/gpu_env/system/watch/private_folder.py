"""A folder in memory whose path can be put in a job's variables.

The path outlives us in background children and in batch jobs. So it must not be one in a public
folder, which another user could then make and fill. It leads through a descriptor of ours, and ends
in a name that cannot be guessed.
"""

import fcntl
import os
import resource
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

_IN_MEMORY = "/dev/shm"
_RARE_DESCRIPTOR = 1000
_SPARE_DESCRIPTORS = 4


@contextmanager
def private_folder() -> Iterator[str]:
    place = _IN_MEMORY if os.access(_IN_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(
        prefix="gpu-env-", dir=place, ignore_cleanup_errors=True
    ) as top:
        secret = secrets.token_hex(8)
        os.mkdir(f"{top}/{secret}")
        descriptor = _open_high(top)
        try:
            yield f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}/{secret}"
        finally:
            os.close(descriptor)


def _open_high(folder: str) -> int:
    """Under a number that a later process with our id is unlikely to use."""
    low = os.open(folder, os.O_PATH)
    try:
        most, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = min(_RARE_DESCRIPTOR, most - _SPARE_DESCRIPTORS)
        return fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, wanted)
    finally:
        os.close(low)
