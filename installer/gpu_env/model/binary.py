"""What a program's binaries bring or import, which an environment must suit."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Symbol:
    """One that a file imports, and that only some releases of its library have."""

    library: str
    name: str
    importer: str


@dataclass(frozen=True)
class GpuCode:
    """GPU code that a program brings, and that no environment can change."""

    source: str
    cuda: str | None = None
    """That of the runtime which it holds or brings."""
    cubins: tuple[str, ...] = ()
    """Compute capabilities, each with its suffix: "8.0", "9.0a" or "10.0f"."""
    ptx: tuple[str, ...] = ()
    ptx_cuda: str | None = None
    """The oldest CUDA whose driver can read its PTX."""
    certain: bool = True
    """False where the program may well never run it."""
    built_with: str | None = None
    """The oldest release of CUDA whose libraries may serve it."""
    modules: tuple[str, ...] = ()
    """The top-level Python packages that it belongs to."""
