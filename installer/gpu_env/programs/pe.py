"""Reading Windows' programs and DLLs, with the questions that `elf` answers for Linux's."""

import os
import re
from collections.abc import Iterator
from typing import IO, Any

import pefile

from gpu_env.programs import fatbins
from gpu_env.programs.elf import BadElf, Elf, NotElf, Sections, Versions
from gpu_env.programs.packages.table import TORCH_LIBRARY
from gpu_env.vendors.nvidia import sonames
from gpu_env.vendors.nvidia.components import LIBRARY_STARTS

MAGIC = b"MZ"
_MACHINES = {0x8664: "64-bit x86_64", 0xAA64: "64-bit arm64", 0x14C: "32-bit x86"}
_KERNEL_SECTIONS = (b".nv_fatb", b"__nv_rel")  # A section's name has eight letters.
_NO_FILE = re.compile(r"(?i)(api|ext)-ms-.*")
_THE_INTERPRETER = re.compile(r"(?i)python3\d*t?\.dll")
_LIBRARY = re.compile(rb"(?<![\w-])(?:%b)[\w-]{1,50}\.dll(?=\0)" % LIBRARY_STARTS.encode())
_MOST_EXPORTS = 200_000


class PeReader(Sections):
    """Every method raises BadElf where the file is damaged."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        super().__init__(stream, size)
        if (start := stream.read(2)) != MAGIC:
            raise NotElf("is not a program or a DLL for Windows" if start else "is empty")
        try:
            self._image = pefile.PE(data=self, fast_load=True, max_symbol_exports=_MOST_EXPORTS)
        except pefile.PEFormatError as error:
            raise BadElf(f"has a damaged header: {error.value}") from error

    # pefile slices its data. This way it reads no more than that, even inside a wheel.
    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(self._size)
        return self._read(start, max(end - start, 0))

    def linkage(self) -> Elf:
        for start, length in self._named_sections().values():
            self._require(start + length)
        header = self._image.FILE_HEADER
        is_program = not header.IMAGE_FILE_DLL
        names = (name for name, _ in self._imports() if not _NO_FILE.fullmatch(name))
        return Elf(
            machine=_MACHINES.get(header.Machine, f"processor {header.Machine:#x}"),
            executable=is_program,
            needed=tuple(n for n in names if is_program or not _THE_INTERPRETER.fullmatch(n)),
        )

    def symbols(self, *, defined: bool) -> frozenset[str]:
        """Of those that it imports, only NVIDIA's and PyTorch's."""
        if defined:
            exports = self._directory("EXPORT")
            rows = exports.symbols if exports else []
        else:
            rows = [
                row
                for name, imported in self._imports()
                if sonames.parse(name) or TORCH_LIBRARY.fullmatch(name)
                for row in imported
            ]
        return frozenset(row.name.decode("latin-1") for row in rows if row.name)

    def versions(self) -> Versions:
        return Versions({}, frozenset())

    def library_strings(self, *, in_order: bool) -> frozenset[str]:
        named = self._named_sections()
        spans = sorted(named[name] for name in (b".rdata", b".data") if name in named)
        return frozenset().union(*(dll_names(c) for span in spans for c in self._chunks(*span)))

    def kernels(self) -> fatbins.Kernels | None:
        named = self._named_sections()
        return fatbins.read_kernels(self._read, [named[n] for n in _KERNEL_SECTIONS if n in named])

    def static_runtime(self) -> str | None:
        """Its code is known only as Linux's compilers write it."""
        return None

    def _imports(self) -> Iterator[tuple[str, list[Any]]]:
        return ((os.fsdecode(row.dll), row.imports) for row in self._directory("IMPORT") or ())

    def _directory(self, name: str) -> Any:
        try:
            self._image.parse_data_directories(
                [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{name}"]]
            )
        except pefile.PEFormatError as error:
            raise BadElf(f"has a damaged table: {error.value}") from error
        return getattr(self._image, f"DIRECTORY_ENTRY_{name}", None)

    def _named_sections(self) -> dict[bytes, tuple[int, int]]:
        return {
            section.Name.rstrip(b"\0"): (section.PointerToRawData, section.SizeOfRawData)
            for section in self._image.sections
        }


def dll_names(data: bytes) -> set[str]:
    """The strings in it that may be the name of a GPU library."""
    return {name.decode() for name in _LIBRARY.findall(data)}
