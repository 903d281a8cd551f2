"""What each system's binaries are called, and what reads them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.programs import elf

if TYPE_CHECKING:
    from gpu_env.programs.pe import PeReader

    Reader = elf.ElfReader | PeReader


@dataclass(frozen=True)
class Format:
    magic: bytes
    reader: "Callable[[IO[bytes], int], Reader]"
    library_names: Callable[[bytes], set[str]]
    named: re.Pattern[str]
    """The endings that mark a binary."""
    has_modes: bool
    """Whether a program may have any name, and is marked by its mode."""
    gpu_libraries: str
    """A pattern for the names of NVIDIA's."""
    in_wheels: tuple[str, ...]
    """Patterns for the folders that hold those, under site-packages."""
    in_a_prefix: tuple[str, ...]


def _read_pe(stream: IO[bytes], size: int) -> "Reader":
    from gpu_env.programs.pe import PeReader  # pefile is slow to import.

    return PeReader(stream, size)


def _dll_names(data: bytes) -> set[str]:
    from gpu_env.programs.pe import dll_names

    return dll_names(data)


FORMATS = {
    LINUX: Format(
        elf.MAGIC,
        elf.ElfReader,
        elf.library_names,
        re.compile(r"\.so(\.\d+)*$"),
        has_modes=True,
        gpu_libraries="lib[cnt]*.so*",
        in_wheels=("nvidia/*/lib*",),
        in_a_prefix=("lib",),
    ),
    WINDOWS: Format(
        b"MZ",
        _read_pe,
        _dll_names,
        re.compile(r"(?i)\.(dll|pyd|exe)$"),
        has_modes=False,
        gpu_libraries="[cn]*.dll",
        in_wheels=("nvidia/*/bin", "nvidia/*/bin/x86_64"),
        in_a_prefix=("bin", "bin/x64"),
    ),
}
NATIVE = FORMATS[SYSTEM]
