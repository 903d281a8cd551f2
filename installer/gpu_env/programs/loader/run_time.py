"""The libraries that a file opens at run time, as far as its strings tell."""

from collections import defaultdict
from collections.abc import Collection

from gpu_env.model.program import SYSTEM_FOLDERS, How, Need
from gpu_env.programs.files import Files
from gpu_env.programs.loader.search import Mapped
from gpu_env.vendors.nvidia import driver_files, sonames
from gpu_env.vendors.nvidia.components import COMPONENTS
from gpu_env.vendors.nvidia.sonames import Soname


class RunTime:
    def __init__(self, files: Files, own: Collection[str], *, unversioned: bool) -> None:
        """Strings are read in every file but the system's, and always in those of `own`.

        `unversioned` believes a name such as "libcublas.so", which packages keep as a last resort.
        """
        self._files = files
        self._own = own
        self._unversioned = unversioned
        self.ambiguous: dict[str, Need] = {}
        """Components of which some file names several versions."""

    def opens(self, file: Mapped) -> list[tuple[str, How]]:
        if library := sonames.parse(file.elf.soname or file.path):
            return [(name, "opened") for name in self._parts(file, library)]
        if file.elf.soname in driver_files.LIBRARIES:
            return []
        if file.path in self._own or not file.path.startswith(SYSTEM_FOLDERS):
            return [(name, "mentioned") for name in self._mentioned(file)]
        return []

    def _named(self, file: Mapped) -> list[tuple[str, Soname]]:
        parsed = ((name, sonames.parse(name)) for name in sorted(self._files.strings(file.path)))
        return [(name, library) for name, library in parsed if library]

    def _parts(self, file: Mapped, whole: Soname) -> list[str]:
        if whole.stem not in COMPONENTS[whole.component].opens_parts:
            return []
        return [
            name if part.version else f"{name}.{whole.major}"  # cuDNN 9 adds the number in code.
            for name, part in self._named(file)
            if part.component == whole.component
            and part.stem not in (whole.stem, whole.component)
            and (part.version or (whole.version and not part.dll))
            and name not in file.elf.needed
        ]

    def _mentioned(self, file: Mapped) -> list[str]:
        linked = {library.stem for library in map(sonames.parse, file.elf.needed) if library}
        by_stem: dict[str, list[tuple[str, Soname]]] = defaultdict(list)
        for name, library in self._named(file):
            if library.stem not in linked:
                by_stem[library.stem].append((name, library))
        names = []
        for named in by_stem.values():
            majors = {library.major for _, library in named} - {None}
            name, library = max(named, key=lambda pair: (pair[1].major or 0, -len(pair[0])))
            if len(majors) > 1:
                need = Need(library.component, f"{file.path} names {name}, among other versions")
                self.ambiguous.setdefault(library.component, need)
            elif majors or self._unversioned:
                names.append(name)
        return names
