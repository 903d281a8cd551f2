"""Where the loader looks on this host, whichever program it loads."""

import os
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from gpu_env.model.prefix_paths import slashed
from gpu_env.model.program import SYSTEM_FOLDERS
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.model.versions import numbers
from gpu_env.system import machine

CACHE = "/etc/ld.so.cache"

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER = struct.Struct("=20sI24x")
_CACHE_ENTRY = struct.Struct("=III4xQ")
_CACHE_FLAGS = {"x86_64": 0x303, "aarch64": 0xA03, "ppc64le": 0x503}
_FIRST_GLIBC_WITHOUT_SUBFOLDERS = (2, 37)


@dataclass(frozen=True)
class LoaderPaths:
    library_path: str
    preloads: tuple[str, ...]
    cache: Mapping[str, tuple[str, ...]]
    defaults: tuple[str, ...]
    lib: str
    """What `$LIB` stands for."""
    processor: str
    subfolders: tuple[str, ...] = ()
    """Those that the loader tries before each folder itself, whatever the processor can do."""
    toolkit: str | None = None
    """On Windows, CUDA_PATH."""

    @property
    def folders(self) -> list[str]:
        return list(filter(None, self.library_path.split(os.pathsep)))

    @property
    def machine(self) -> str:
        """As `Elf.machine` writes it."""
        return f"64-bit {self.processor.replace('ppc64le', 'ppc64')}"


def read_loader_paths(environ: Mapping[str, str], cache: str = CACHE) -> LoaderPaths:
    return {LINUX: _of_glibc, WINDOWS: _of_windows}[SYSTEM](environ, cache)


def _of_windows(environ: Mapping[str, str], _: str) -> LoaderPaths:
    return LoaderPaths(
        library_path=slashed(environ.get("PATH", "")).replace('"', ""),
        preloads=(),
        cache={},
        defaults=(f"{SYSTEM_FOLDERS[0]}System32", SYSTEM_FOLDERS[0].rstrip("/")),
        lib="",
        processor=machine.processor(),
        toolkit=environ.get("CUDA_PATH"),
    )


def _of_glibc(environ: Mapping[str, str], cache: str) -> LoaderPaths:
    processor = machine.processor()
    multiarch = f"lib/{processor}-linux-gnu"
    is_debian = os.path.isdir(f"/usr/{multiarch}")
    libs = (multiarch, "lib") if is_debian else ("lib64",)
    is_old = numbers(machine.glibc() or "0") < _FIRST_GLIBC_WITHOUT_SUBFOLDERS
    return LoaderPaths(
        subfolders=(f"tls/{processor}", "tls", processor) if is_old else (),
        library_path=environ.get("LD_LIBRARY_PATH", "").replace(";", ":"),
        preloads=tuple(filter(None, re.split("[: ]", environ.get("LD_PRELOAD", "")))),
        cache=_read_cache(cache, _CACHE_FLAGS.get(processor)),
        defaults=tuple(f"{top}/{lib}" for lib in libs for top in ("", "/usr")),
        lib=libs[0],
        processor=processor,
    )


def _read_cache(path: str, own_flags: int | None) -> dict[str, tuple[str, ...]]:
    """Like the loader, we go on without a cache that is missing or damaged."""
    paths: dict[str, tuple[str, ...]] = {}
    try:
        with open(path, "rb") as stream:
            data = stream.read()
        # Before glibc 2.32, a table in an older format comes first.
        data = data[data.index(_CACHE_MAGIC) :]
        _, count = _CACHE_HEADER.unpack_from(data)
        entries = data[_CACHE_HEADER.size :][: count * _CACHE_ENTRY.size]
        for flags, key, value, capabilities in _CACHE_ENTRY.iter_unpack(entries):
            name, file = (os.fsdecode(data[at : data.index(0, at)]) for at in (key, value))
            if not capabilities and own_flags in (None, flags):
                paths[name] = (*paths.get(name, ()), file)
    except (OSError, ValueError, struct.error):
        return {}
    return paths
