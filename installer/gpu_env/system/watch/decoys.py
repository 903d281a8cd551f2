"""A folder for the end of LD_LIBRARY_PATH, which shows the names that the loader looks for.

It holds an ELF header of no processor under each name. glibc's loader opens that, passes over it
as if it were absent, and goes on. Where the folder is out of reach, the loader says nothing.
"""

import os
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpu_env.model.versions import numbers
from gpu_env.system import machine
from gpu_env.system.watch.private_folder import private_folder

_FIRST_GLIBC_WITHOUT_TLS = (2, 37)
_HWCAPS = {"x86_64": "glibc-hwcaps/x86-64-v2", "ppc64le": "glibc-hwcaps/power9"}
_BYTE_ORDER = 1 if sys.byteorder == "little" else 2
# Only the processor may be wrong. Any other flaw would change the text of the loader's error.
_HEADER = struct.pack("=4sBBB9xHHI40x", b"\x7fELF", 2, _BYTE_ORDER, 1, 3, 0, 1)


@dataclass(frozen=True)
class Decoys:
    entry: str
    """For LD_LIBRARY_PATH."""
    folder: str
    """Where the files are."""


@contextmanager
def decoys(names: Iterable[str]) -> Iterator[Decoys]:
    with private_folder() as top:
        ending, subfolder = _seen_by_the_loader_alone()
        folder = f"{top}/{subfolder}"
        os.makedirs(folder)
        with open(f"{top}/.header", "wb") as header:
            header.write(_HEADER)
        for name in names:
            os.link(header.name, f"{folder}/{name}")
        os.unlink(header.name)
        yield Decoys(f"{top}{ending}", folder)


def _seen_by_the_loader_alone() -> tuple[str, str]:
    """The entry's ending, and a subfolder in which no linker or scan of the path would look."""
    processor = machine.processor()
    if numbers(machine.glibc() or "0") < _FIRST_GLIBC_WITHOUT_TLS:
        return "", "tls"
    if processor in _HWCAPS:
        return "", _HWCAPS[processor]
    return "/${PLATFORM}", processor
