"""What the name of one of NVIDIA's libraries says: its component, and which CUDA it is from."""

import functools
import ntpath
import re
from dataclasses import dataclass

from gpu_env.vendors.nvidia import driver_files
from gpu_env.vendors.nvidia.components import COMPONENTS, LIBRARY_STARTS, WITH_LIBRARIES

_NAME = re.compile(r"lib(?P<stem>[\w-]+?)(?P<hash>([-.][0-9a-f]{8})*)\.so(?P<version>(\.\d{1,9})*)")
# Three digits are a major and a minor, as in cudart64_101.dll and nvrtc64_112_0.dll.
_DLL = re.compile(r"(?P<start>[\w-]+?)_(?P<major>\d{1,2}?)((?P<minor>\d)(?<=\d{3})\w*)?(?i:\.dll)")


@dataclass(frozen=True)
class Soname:
    stem: str
    """Such as "cublasLt"."""
    component: str
    version: tuple[int, ...]
    hashed: bool
    """Whether a bundler renamed it, as in libcudart-e409450e.so.11.0."""
    dll: str | None = None
    """Its file's name, on Windows."""

    @property
    def major(self) -> int | None:
        return self.version[0] if self.version else None

    @property
    def plain(self) -> str:
        """The name under which NVIDIA's wheels hold it."""
        return self.dll or self._on_linux

    @property
    def _on_linux(self) -> str:
        if self.major is None:
            return f"lib{self.stem}.so"
        row = COMPONENTS[self.component]
        if len(self.version) == 2 and row.has_minor_in_soname:
            return f"lib{self.stem}.so.{self.major}.{self.version[1]}"
        return f"lib{self.stem}.so.{row.long_sonames.get((self.stem, self.major), self.major)}"

    @property
    def is_of_one_release(self) -> bool:
        row = COMPONENTS[self.component]
        usual = row.long_sonames.get((self.stem, self.major or 0))
        is_long = row.has_minor_in_soname and len(self.version) == 2
        return is_long and not self._on_linux.endswith(f".so.{usual}")

    @property
    def cuda_majors(self) -> tuple[int, ...]:
        """The toolkits that have this name. Empty where the name does not tell."""
        if self.major is None:
            return ()
        row = COMPONENTS[self.component]
        if row.numbered_as_toolkit:
            # CUPTI's files are also named by year.
            return (self.major,) if self.major < 100 else ()
        return row.toolkits.get(self.major, ())


@functools.cache
def parse(name: str) -> Soname | None:
    """Read a file name or a path. None where it is not a library of the toolkit or of cuDNN."""
    if name[-4:].lower() == ".dll":
        file = ntpath.basename(name)
        return parse_dll(file) or _parse_bare_dll(file)
    match = _NAME.fullmatch(name.rpartition("/")[2])
    if not (match and re.match(LIBRARY_STARTS, match["stem"])):
        return None
    for component, row in WITH_LIBRARIES.items():
        if re.fullmatch(row.stems, match["stem"]):
            version = tuple(map(int, match["version"].split(".")[1:]))
            return Soname(match["stem"], component, version, bool(match["hash"]))
    return None


def parse_dll(name: str) -> Soname | None:
    """Read a file name on Windows. None too where it holds no version."""
    match = _DLL.fullmatch(name)
    if not match:
        return None
    version = tuple(int(number) for number in match.group("major", "minor") if number)
    for component, row in WITH_LIBRARIES.items():
        if start := re.fullmatch(row.dll.format(f"(?P<stem>{row.stems})"), match["start"]):
            # From CUDA 12 on, nvrtc64_120_0.dll serves every release of its major.
            is_of_major = name.lower().endswith("0_0.dll") and version >= (12,)
            return Soname(start["stem"], component, version[: 1 if is_of_major else 2], False, name)
    return None


def _parse_bare_dll(name: str) -> Soname | None:
    rows = (row for row in WITH_LIBRARIES.values() if re.fullmatch(row.stems, name[:-4]))
    return next((Soname(name[:-4], row.name, (), False, name) for row in rows), None)


def component_of(name: str) -> str | None:
    library = parse(name)
    return library.component if library else None


def majors_differ(name: str, other: str) -> bool:
    first, second = parse(name), parse(other)
    return bool(first and second and first.major and second.major and first.major != second.major)


def is_gpu_library(name: str) -> bool:
    return name in driver_files.LIBRARIES or parse(name) is not None


def is_gpu_symbol(symbol: str) -> bool:
    return re.search(rf"^_*({LIBRARY_STARTS})|cudnn|cublas", symbol) is not None
