"""The Python and the system that a set is resolved for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from packaging import tags
from packaging.markers import Marker
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gpu_env.model.host import Host
from gpu_env.model.release import PackageFile
from gpu_env.model.systems import system_of
from gpu_env.model.versions import numbers
from gpu_env.programs import markers

_UV_GLIBCS = (17, 28, *range(31, 41))  # The minors that --python-platform takes.
_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_USUAL_GLIBC = 28


@dataclass(frozen=True)
class Platform:
    name: str
    """Such as "linux-x86_64"."""
    glibc: int
    python: int
    """The minor versions of each."""

    @classmethod
    def of(cls, hosts: Sequence[Host], python: int) -> "Platform":
        minors = [numbers(host.glibc)[1] for host in hosts if host.glibc]
        return cls(hosts[0].platform, min(minors, default=_USUAL_GLIBC), python)

    @property
    def machine(self) -> str:
        return self.name.partition("-")[2]

    @property
    def for_uv(self) -> str:
        if not self.name.startswith("linux"):
            return "x86_64-pc-windows-msvc"
        glibc = max((known for known in _UV_GLIBCS if known <= self.glibc), default=_UV_GLIBCS[0])
        return f"{self.machine}-manylinux_2_{glibc}"

    def holds(self, marker: Marker | None) -> bool:
        return markers.holds(marker, markers.on(system_of(self.name), self.machine, self.python))

    def best(self, files: Iterable[PackageFile]) -> PackageFile | None:
        """The wheel that pip would take of one release's, else its source."""
        ranked = [(rank, file) for file in files if (rank := self._rank(file)) is not None]
        return min(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def _rank(self, file: PackageFile) -> tuple[int, int] | None:
        if not file.is_wheel:
            return (len(self._tags), 0) if file.filename.endswith((".tar.gz", ".zip")) else None
        try:
            _, _, build, own = parse_wheel_filename(file.filename)
        except InvalidWheelFilename:
            return None
        ranks = [self._tags[tag] for tag in own if tag in self._tags]
        return (min(ranks), -build[0] if build else 0) if ranks else None

    @cached_property
    def _tags(self) -> dict[tags.Tag, int]:
        systems = ["win_amd64"]
        if self.name.startswith("linux"):
            names = (
                name
                for minor in range(self.glibc, 4, -1)
                for name in (f"manylinux_2_{minor}", _OLD_NAMES.get(minor))
            )
            systems = [f"{name}_{self.machine}" for name in (*filter(None, names), "linux")]
        version, abi = (3, self.python), f"cp3{self.python}"
        every = (
            *tags.cpython_tags(version, [abi + "m" * (self.python < 8)], systems),
            *tags.compatible_tags(version, abi, systems),
        )
        return {tag: rank for rank, tag in reversed(list(enumerate(every)))}
