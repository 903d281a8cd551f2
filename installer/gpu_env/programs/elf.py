"""Reading ELF files: only the few tables that a question needs, each within a limit."""

import functools
import os
import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from elftools.elf.enums import ENUM_D_TAG_COMMON, ENUM_P_TYPE_BASE, ENUM_SH_TYPE_BASE
from elftools.elf.structs import ELFStructs

from gpu_env.model.versions import numbers
from gpu_env.programs import fatbins
from gpu_env.vendors.nvidia.components import LIBRARY_STARTS

MAGIC = b"\x7fELF"
_MAX_ENTRIES = 10_000
_MAX_TABLE = 256 << 20
_MAX_STRING = 1 << 16
_SAMPLE = 1 << 16
_CHUNK = 4 << 20
_NO_DEFAULT_FOLDERS = 0x800  # DF_1_NODEFLIB
_GLOBAL = 1  # STB_GLOBAL
_WEAK = 2  # VER_FLG_WEAK
_VERSION_TABLES = ("SHT_GNU_verdef", "SHT_GNU_verneed")
_MOST_VERSIONS = 300
_LONGEST_VERSION = 512

_TAGS, _SEGMENTS, _TYPES = (
    {number: name for name, number in names.items()}
    for names in (ENUM_D_TAG_COMMON, ENUM_P_TYPE_BASE, ENUM_SH_TYPE_BASE)
)
_GLIBC = re.compile(rb"GLIBC_(2\.\d{1,3})[.\0]")
_LIBRARY = re.compile(
    rb"lib(?:%b)[\w-]{1,40}\.so(?:\.\d{1,4}){0,4}(?=\0)" % LIBRARY_STARTS.encode()
)
_OVERLAP = 80
_RUNTIME_MESSAGE = b"CUDA driver version is insufficient for CUDA runtime version"
# The end of cudaRuntimeGetVersion on x86-64, from CUDA 11.2 to 13.5: store the version, return 0.
_RUNTIME_VERSION = re.compile(rb"\xc7\x07(..)\x00\x00\x31\xc0\xc3", re.DOTALL)


class BadElf(Exception):
    """Says what is wrong with the file, in words that follow its name."""

    is_damaged = True


class NotElf(BadElf):
    is_damaged = False


@dataclass(frozen=True)
class Elf:
    """What the loader reads of a binary. One for Windows has only the machine and the names."""

    machine: str
    """Such as "64-bit x86_64". The loader passes over files of another machine."""
    executable: bool = False
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: str | None = None
    """None also where DT_RUNPATH makes it void."""
    runpath: str | None = None
    default_folders: bool = True
    glibc: str | None = None
    """The newest glibc whose symbols it names."""


@dataclass(frozen=True)
class Versions:
    """Symbol versions, such as GLIBCXX_3.4.30."""

    needed: Mapping[str, frozenset[str]]
    """By the library that must define them."""
    defined: frozenset[str]


class _Segment(NamedTuple):
    p_type: str | None
    p_offset: int
    p_vaddr: int
    p_filesz: int


class _Section(NamedTuple):
    sh_name: int
    sh_type: str | None
    sh_offset: int
    sh_size: int
    sh_link: int


@functools.cache
def _structs(bits: int, little_endian: bool) -> Any:
    # ELFFile builds these anew for each file, which costs ten times what reading one does.
    structs = ELFStructs(little_endian=little_endian, elfclass=bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


class Sections:
    """Reading parts of a binary, each within a limit."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream = stream
        self._size = size

    def _chunks(self, start: int, length: int) -> Iterator[bytes]:
        """They overlap, so that nothing short is missed between two."""
        self._require(start + length)
        self._stream.seek(start)
        text = b""
        while length and (chunk := self._stream.read(min(length, _CHUNK))):
            length -= len(chunk)
            yield (text := text[-_OVERLAP:] + chunk)

    def sample(self) -> bytes:
        """Its start, which holds the build id and the place of everything else."""
        return self._read(0, min(self._size, _SAMPLE))

    def _read(self, offset: int, length: int) -> bytes:
        self._require(offset + length)
        if length > _MAX_TABLE:
            raise BadElf(f"has a table past the limit of {_MAX_TABLE >> 20} MiB")
        self._stream.seek(offset)
        if len(data := self._stream.read(length)) < length:
            raise BadElf("is cut short")
        return data

    def _require(self, end: int) -> None:
        if end > self._size:
            raise BadElf(f"is cut short: it has {self._size:,} bytes, and needs at least {end:,}")


class ElfReader(Sections):
    """Every method raises BadElf where the file is damaged."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        super().__init__(stream, size)
        start = stream.read(6)
        if not start.startswith(MAGIC):
            raise NotElf("is not an ELF file" if start else "is empty")
        if len(start) < 6 or start[4] not in (1, 2) or start[5] not in (1, 2):
            raise BadElf("has a damaged ELF header")
        self._structs = _structs(32 * start[4], start[5] == 1)
        layout = self._structs.Elf_Ehdr
        self._header = layout.parse(self._read(0, layout.sizeof()))

    def linkage(self) -> Elf:
        """What the loader reads. Like it, we use segments, since sections can be stripped."""
        header = self._header
        name = str(header.e_machine).removeprefix("EM_").lower()
        machine = f"{self._structs.elfclass}-bit {name}"
        rows = self._rows(self._layout("I4xQQ8xQ16x", "III4xI12x"), header.e_phoff, header.e_phnum)
        segments = [_Segment(_SEGMENTS.get(kind), *rest) for kind, *rest in rows]
        loads = [segment for segment in segments if segment.p_type == "PT_LOAD"]
        for segment in loads:
            self._require(segment.p_offset + segment.p_filesz)
        tags = self._dynamic_tags(segments)
        values = dict(tags)
        strings = self._dynamic_strings(values, loads)

        def text(tag: str) -> str | None:
            return _string(strings, values[tag]) if tag in values else None

        interpreted = any(segment.p_type == "PT_INTERP" for segment in segments)
        glibcs = {version.decode() for version in _GLIBC.findall(strings)}
        return Elf(
            machine=machine,
            executable=header.e_type == "ET_EXEC" or (interpreted and "DT_SONAME" not in values),
            soname=text("DT_SONAME"),
            needed=tuple(_string(strings, value) for tag, value in tags if tag == "DT_NEEDED"),
            rpath=None if "DT_RUNPATH" in values else text("DT_RPATH"),
            runpath=text("DT_RUNPATH"),
            default_folders=not values.get("DT_FLAGS_1", 0) & _NO_DEFAULT_FOLDERS,
            glibc=max(glibcs, key=numbers, default=None),
        )

    def symbols(self, *, defined: bool) -> frozenset[str]:
        """The dynamic symbols that it defines, or else those that it cannot do without."""
        sections = self._sections()
        table = next((section for section in sections if section.sh_type == "SHT_DYNSYM"), None)
        if table is None or table.sh_link >= len(sections):
            return frozenset()
        strings = self._read(sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size)
        row = self._layout("IBxH16x", "I8xBxH")  # Name, binding and section.
        rows = row.iter_unpack(self._read(table.sh_offset, table.sh_size // row.size * row.size))
        # In Latin-1, an offset into the bytes is one into the text.
        text = strings.decode("latin-1")
        return frozenset(
            text[name : max(text.find("\0", name, name + _MAX_STRING), name)]
            for name, info, section in rows
            if (section != 0 if defined else section == 0 and info >> 4 == _GLOBAL)
        )

    def versions(self) -> Versions:
        sections = self._sections()
        order = "<" if self._structs.little_endian else ">"
        needed: dict[str, frozenset[str]] = {}
        defined: set[str] = set()
        for table in sections:
            if table.sh_type not in _VERSION_TABLES or table.sh_link >= len(sections):
                continue
            data = self._read(table.sh_offset, table.sh_size)
            start = sections[table.sh_link].sh_offset
            if table.sh_type == "SHT_GNU_verdef":
                for at, (first,) in _chain(data, 0, f"{order}12xII"):
                    names = _chain(data, at + first, f"{order}II")
                    defined.add(self._text(start + next(names)[1][0]))
                continue
            for at, (file, first) in _chain(data, 0, f"{order}4xIII"):
                rows = (row for _, row in _chain(data, at + first, f"{order}4xH2xII"))
                wanted = (self._text(start + name) for flags, name in rows if not flags & _WEAK)
                needed[self._text(start + file)] = frozenset(wanted)
        return Versions(needed, frozenset(defined))

    def _text(self, offset: int) -> str:
        return _string(self._read(offset, max(min(_LONGEST_VERSION, self._size - offset), 0)), 0)

    def library_strings(self, *, in_order: bool) -> frozenset[str]:
        """Strings that end in the name of a GPU library, which it may hand to dlopen.

        `in_order` reads the whole file once, for a stream in which going back is slow.
        """
        named = {} if in_order else self._named_sections()
        span = named.get(b".rodata", (0, 0)) if named else (0, self._size)
        return frozenset().union(*map(library_names, self._chunks(*span)))

    def kernels(self) -> fatbins.Kernels | None:
        named = self._named_sections()
        return fatbins.read_kernels(
            self._read, [named[name] for name in fatbins.SECTIONS if name in named]
        )

    def static_runtime(self) -> str | None:
        """The release of the CUDA runtime that is linked into it."""
        named = self._named_sections()
        data, code = (self._chunks(*named.get(name, (0, 0))) for name in (b".rodata", b".text"))
        if not any(_RUNTIME_MESSAGE in text for text in data):
            return None
        for stored in (version for text in code for version in _RUNTIME_VERSION.findall(text)):
            version = int.from_bytes(stored, "little")
            if 8000 <= version < 20000 and version % 1000 < 200 and version % 10 == 0:
                return f"{version // 1000}.{version % 1000 // 10}"
        return None

    def _dynamic_tags(self, segments: list[_Segment]) -> list[tuple[str, int]]:
        tags: list[tuple[str, int]] = []
        dynamic = next((segment for segment in segments if segment.p_type == "PT_DYNAMIC"), None)
        if dynamic is not None:
            layout = self._layout("qQ", "iI")
            for tag, value in self._rows(layout, dynamic.p_offset, dynamic.p_filesz // layout.size):
                if not tag:
                    break
                tags.append((_TAGS.get(tag, ""), value))
        return tags

    def _dynamic_strings(self, values: dict[str, int], loads: list[_Segment]) -> bytes:
        if (address := values.get("DT_STRTAB")) is None:
            return b""
        for load in loads:
            if 0 <= (offset := address - load.p_vaddr) < load.p_filesz:
                return self._read(load.p_offset + offset, values.get("DT_STRSZ", 0))
        raise BadElf("has a string table that lies outside it")

    def _sections(self) -> list[_Section]:
        layout = self._layout("II16xQQI20x", "II8xIII12x")
        rows = self._rows(layout, self._header.e_shoff, self._header.e_shnum)
        return [_Section(name, _TYPES.get(kind), *rest) for name, kind, *rest in rows]

    def _layout(self, wide: str, narrow: str) -> struct.Struct:
        """For the tables with many rows. pyelftools takes seconds over those of one PyTorch."""
        fields = wide if self._structs.elfclass == 64 else narrow
        return struct.Struct(("<" if self._structs.little_endian else ">") + fields)

    def _rows(self, layout: struct.Struct, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        if count > _MAX_ENTRIES:
            raise BadElf(f"has a table of {count:,} entries, past the limit of {_MAX_ENTRIES:,}")
        return layout.iter_unpack(self._read(offset, count * layout.size))

    def _named_sections(self) -> dict[bytes, tuple[int, int]]:
        """The offset and the size of each. Empty where they were stripped."""
        sections = self._sections()
        if self._header.e_shstrndx >= len(sections):
            return {}
        table = sections[self._header.e_shstrndx]
        names = self._read(table.sh_offset, table.sh_size)
        return {
            names[section.sh_name : section.sh_name + _OVERLAP].partition(b"\0")[0]: (
                section.sh_offset,
                section.sh_size,
            )
            for section in sections
        }


def library_names(data: bytes) -> set[str]:
    """The strings in it that end in the name of a GPU library."""
    return {name.decode() for name in _LIBRARY.findall(data)}


def _chain(data: bytes, at: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The place and the fields of each record. Its last field is the way to the next."""
    for _ in range(_MOST_VERSIONS):
        if at + struct.calcsize(layout) > len(data):
            raise BadElf("has a damaged table of versions")
        *fields, step = struct.unpack_from(layout, data, at)
        yield at, tuple(fields)
        if not step:
            return
        at += step


def _string(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset, offset + _MAX_STRING) if offset < len(table) else -1
    if end < 0:
        raise BadElf("has a damaged string table")
    return os.fsdecode(table[offset:end])
