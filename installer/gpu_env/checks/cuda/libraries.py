"""The shared libraries of a prefix, and the proof that they are the ones in this process."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import filterfalse

from gpu_env.model.environment import Environment
from gpu_env.model.prefix_paths import HIDDEN_SUFFIX, RECORD
from gpu_env.system.native import places, processes
from gpu_env.vendors.nvidia import sonames

_LIBRARY = re.compile(r"(lib.+?)(-[0-9a-f]{8})?\.so(\.\d+)*")
_FOLDERS = ("lib", "nvvm/lib64", "bin", "bin/x64", "nvvm/bin")


def stem_of(path: str) -> str | None:
    """A library's name, less its version and a bundler's hash. None for any other file.

    One of NVIDIA's DLLs goes by its name on Linux.
    """
    match = _LIBRARY.fullmatch(os.path.basename(path))
    if match or not path.lower().endswith(".dll"):
        return match[1] if match else None
    known = sonames.parse(path)
    return f"lib{known.stem}" if known else os.path.basename(path).lower()


@dataclass(frozen=True)
class PrefixLibraries:
    prefix: str
    components: Mapping[str, list[str]]
    """Each component that has libraries, with their paths in the prefix."""
    installed: tuple[str, ...] = ()
    """Every component."""

    @classmethod
    def of(cls, environment: Environment) -> "PrefixLibraries":
        components: dict[str, list[str]] = {w.component: [] for w in environment.plan.wheels}
        # The shortest name is a component's main library: libcudnn before libcudnn_ops.
        for path in sorted(environment.owners, key=lambda path: (len(path), path)):
            if os.path.dirname(path) in _FOLDERS and stem_of(path):
                components[environment.owners[path]].append(path)
        with_libraries = {c: paths for c, paths in components.items() if paths}
        return cls(places.contents(str(environment.prefix)), with_libraries, tuple(components))

    @property
    def stems(self) -> dict[str | None, str]:
        paths = [path for paths in self.components.values() for path in paths]
        return {stem_of(path): os.path.join(self.prefix, *path.split("/")) for path in paths}

    @property
    def _ours(self) -> re.Pattern[str]:
        """How the real path of each of our files starts, even if someone reinstalls meanwhile."""
        folder = os.path.dirname(os.path.realpath(f"{self.prefix}/{RECORD}"))
        hidden = os.path.dirname(folder)
        if hidden.endswith(HIDDEN_SUFFIX):
            return re.compile(rf"{re.escape(hidden + os.sep)}gen-\w+{re.escape(os.sep)}")
        return re.compile(re.escape(folder + os.sep))

    def path_of(self, stem: str) -> str:
        return self.stems[stem]

    def from_elsewhere(self) -> list[str]:
        """The CUDA libraries in this process that come from elsewhere."""
        outside, ours = filterfalse(self._ours.match, processes.mapped_files()), self.stems
        return sorted(path for path in outside if stem_of(path) in ours or sonames.parse(path))

    def answered(self, stem: str | None) -> str | None:
        """The file that is mapped for a library, by its stable path if it is ours."""
        inside = self._ours.match
        paths = [path for path in processes.mapped_files() if stem and stem_of(path) == stem]
        path = min(paths, key=lambda path: bool(inside(path)), default=None)
        if path and (start := inside(path)):
            return os.path.join(self.prefix, path[start.end() :])
        return path
