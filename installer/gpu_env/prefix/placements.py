"""Where the members of conda packages and NVIDIA's archives go in a prefix: a row a component."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpu_env.model.plan import Wheel
from gpu_env.model.prefix_paths import DEBUGGER, POCL, RECORD
from gpu_env.vendors.nvidia import static


@dataclass(frozen=True)
class Placement:
    """A member is moved, then perhaps dropped, then put under the folder."""

    folder: str = ""
    """Such as "opt/gcc/", which is on no search path. Empty means the prefix itself."""
    moves: Mapping[str, str] = field(default_factory=dict)
    """Leading folders, each with what takes its place. Each that matches applies, in order."""
    drop: tuple[str, ...] = ()
    """Patterns for members to leave out, in which `*` also matches `/`."""
    wheels_win: tuple[str, ...] = ()
    """Patterns for paths in the prefix where a wheel's file is kept, if there is one."""


TARGETS = {"linux-x86_64": "targets/x86_64-linux", "linux-aarch64": "targets/sbsa-linux"}
# In a prefix, these folders hold only links.
_TOOLKIT_MOVES = {**{f"{folder}/": "" for folder in TARGETS.values()}, "lib64/": "lib/"}
_CONDA_HOOKS = ("etc/conda/*", "bin/.*-link.sh", "bin/.*-unlink.sh")
_LEFT_BY_THE_BUILD = ("*/conda_build.sh", "*/build_env_setup.sh", "*/metadata_conda_debug.yaml")

DEFAULT = Placement(moves=_TOOLKIT_MOVES, drop=_CONDA_HOOKS)
# conda's pkg-config files name the folder that they were built in, so `toolchain` writes others.
_BESIDE_WHEELS = Placement(
    moves=_TOOLKIT_MOVES,
    drop=(*_CONDA_HOOKS, "LICENSE", "lib/pkgconfig/*"),
    wheels_win=("include/*", "lib/*"),
)
PLACEMENTS = {
    # libcuda finds its helpers through its RPATH, `$ORIGIN/../lib`.
    "compat": Placement(folder="compat/", moves={"cuda-compat/": "lib/"}),
    "pocl": Placement(
        folder=f"{POCL}/",
        drop=("etc/*", "include/*", "lib/cmake/*", "lib/icu/*", "lib/pkgconfig/*", "share/man/*"),
    ),
    "compiler": Placement(
        moves=_TOOLKIT_MOVES,
        drop=(*_CONDA_HOOKS, "nvvm/lib64/*", "bin/nvcc.profile", "pkg-config/*"),
        wheels_win=("bin/ptxas", "include/*", "lib/*", "nvvm/*"),
    ),
    # conda would write its prefix into `specs`. `toolchain` brings a file in its stead.
    "gcc": Placement(
        folder="opt/gcc/",
        drop=(*_CONDA_HOOKS, "lib/gcc/*/specs", "*/ldscripts/*", "include/*", "man/*", "share/*"),
    ),
    # Its gmp must stay off the library path.
    "debugger": Placement(
        folder=f"{DEBUGGER}/",
        moves=_TOOLKIT_MOVES,
        drop=(*_CONDA_HOOKS, "lib/pkgconfig/*", "lib/*.a", "lib/libgmpxx*", "share/info/*"),
    ),
    "nsight": Placement(drop=(*_CONDA_HOOKS, *_LEFT_BY_THE_BUILD, "LICENSE")),
    **dict.fromkeys(("nvml-stub", "nvptxcompiler", "tools", *static.COMPONENTS), _BESIDE_WHEELS),
}


def place(archive: Wheel, member: str) -> str | None:
    """The path in the prefix of a file, a link or a folder, or None where it is dropped."""
    if archive.packaging == "nvidia":
        member = member.partition("/")[2]  # All of it is in one folder, named as the archive is.
        if member == "LICENSE":
            return f"licenses/{archive.name}/{member}"
    elif member.startswith(("info/licenses/", "share/licenses/")):
        return posixpath.normpath(f"licenses/{archive.name}/{member.split('/', 2)[2]}")
    row = PLACEMENTS.get(archive.component, DEFAULT)
    path = f"{member}/"
    for old, new in row.moves.items():
        if path.startswith(old):
            path = new + path.removeprefix(old)
    if _matches(path.removesuffix("/"), row.drop):
        return None
    path = posixpath.normpath(row.folder + path)
    return None if path in (".", RECORD) else path


def yields_to_wheels(archive: Wheel, path: str) -> bool:
    return _matches(path, PLACEMENTS.get(archive.component, DEFAULT).wheels_win)


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return bool(patterns and _any_of(patterns).match(path))


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))
