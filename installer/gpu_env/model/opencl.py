"""OpenCL drivers, and what this host shows of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpu_env.model.host import OpenClDevice
from gpu_env.model.systems import SYSTEM, WINDOWS

LIST_VARIABLE = "OCL_ICD_FILENAMES"
"""Names libraries with no `.icd` file. Older loaders, such as ocl-icd 2.3.1, ignore it."""
THE_LOADER = {WINDOWS: "OpenCL.dll"}.get(SYSTEM)
"""Where the loader cannot be kept to one driver, it stands for them all."""


@dataclass(frozen=True)
class Icd:
    """An entry that tells the OpenCL loader about one driver."""

    library: str
    """A path, or a name to search for. Empty where the entry names nothing."""
    source: str | None
    """The file or variable that holds the entry. None for a library that no file names."""
    flaw: str | None = None
    """Why a loader cannot read the entry as it stands."""
    has_more_lines: bool = False


@dataclass(frozen=True)
class OpenClDriver:
    icd: Icd
    path: str | None = None
    """The library's real path, where it was found."""
    load_error: str | None = None
    crash: str | None = None
    """How the process that asked it died or hung."""
    devices: tuple[OpenClDevice, ...] = ()
    signal: int | None = None
    """The one that killed that process."""

    @property
    def starts(self) -> bool:
        """A driver that starts may still have no device, as on a login node."""
        return bool(self.icd.library) and not self.load_error and not self.crash

    @property
    def is_missing(self) -> bool:
        return bool(self.load_error) and not self.path

    @property
    def in_use(self) -> bool:
        """Whether programs get this driver as things stand."""
        return self.starts and bool(self.icd.source) and not self.icd.flaw

    @property
    def has_gpu(self) -> bool:
        return any(device.type == "gpu" for device in self.devices)

    @property
    def identity(self) -> str:
        return self.path or self.icd.library


@dataclass(frozen=True)
class LoaderFile:
    """One `libOpenCL.so.1`."""

    path: str
    from_cuda: bool


@dataclass(frozen=True)
class OpenClEvidence:
    vendors: str
    """Where loaders look for `.icd` files."""
    drivers: tuple[OpenClDriver, ...] = ()
    lacks_slash: bool = False
    """Whether OCL_ICD_VENDORS names a folder, and does not end in a slash."""
    private: bool = False
    """True for an environment's vendors folder, which other machines may use as well."""
    is_cpu_kind: bool = False
    """True inside a `cpu` environment, which leaves out the host's drivers on purpose."""
    host_devices: tuple[OpenClDevice, ...] = ()
    """Those that an `opencl` environment would have, if it were installed now."""
    loaders: tuple[LoaderFile, ...] = ()
    """In the order of the library search."""
    default_is_cpu: bool = False
    """Measured only where there is a GPU as well."""
    descriptors: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For each driver's library, the files open after each of several contexts was released."""

    @property
    def in_use(self) -> list[OpenClDriver]:
        return [driver for driver in self.drivers if driver.in_use]

    @property
    def devices(self) -> list[OpenClDevice]:
        """Those that programs see."""
        return [device for driver in self.in_use for device in driver.devices]
