"""A machine, detected or described."""

from dataclasses import dataclass

PLATFORMS = ("linux-x86_64", "linux-aarch64", "windows-x86_64")


@dataclass(frozen=True)
class Gpu:
    """An NVIDIA GPU."""

    name: str
    arch: str | None
    """Compute capability such as "9.0", or None where it is not known."""


@dataclass(frozen=True)
class OpenClDevice:
    name: str
    platform: str
    type: str
    """One of "gpu", "cpu" and "other"."""
    version: str

    @property
    def type_name(self) -> str:
        return "accelerator" if self.type == "other" else self.type.upper()


@dataclass(frozen=True)
class Host:
    """What a source does not say keeps its default, until `gpu_env.host.targets` fills it in."""

    driver: str | None = None
    """The NVIDIA driver's version, as written."""
    cuda: str | None = None
    """The newest CUDA that the driver supports in full."""
    gpus: tuple[Gpu, ...] = ()
    platform: str = ""
    glibc: str | None = None
    label: str = "this host"
    """What messages call it: "this host", "the target", a file or a node."""
    described: bool = False
    """True where flags or a file gave the driver or the GPUs."""
    other_gpus: tuple[str, ...] = ()
    """The names of AMD and Intel GPUs."""
    opencl: tuple[OpenClDevice, ...] = ()
    unsupported: str | None = None
    """Why NVIDIA's wheels cannot run here at all: musl, Jetson."""
    warnings: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    """Which of "platform" and "glibc" no description gave, so that this host's stand in."""
    amd_archs: tuple[str, ...] = ()
    """The different gfx targets of its AMD GPUs, such as "gfx90a"."""

    @property
    def driver_name(self) -> str:
        return f"driver {self.driver}" if self.driver else "the driver"
