"""Which majors of CUDA and cuDNN some hosts can run, whoever supplies the libraries."""

from collections.abc import Sequence
from dataclasses import replace

from gpu_env.compat import COMPAT
from gpu_env.compat import rules as compat
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.requirements import Bound, Requirements
from gpu_env.model.versions import major, numbers
from gpu_env.resolver.wheels import Attempt, attempt


class Toolkits:
    def __init__(self, catalog: Catalog, hosts: Sequence[Host], with_compat: bool = False) -> None:
        kinds = (manifest for manifest in catalog.values() if manifest.cuda)
        self.kinds = sorted(kinds, key=lambda manifest: numbers(manifest.cuda or "0"))
        self.hosts, self.with_compat = hosts, with_compat
        self._tried: dict[tuple[int, int | None, str | None], list[Attempt]] = {}

    @property
    def majors(self) -> list[int]:
        return list(dict.fromkeys(major(manifest.cuda or "0") for manifest in self.kinds))

    def attempts(
        self, cuda_major: int, cudnn_major: int | None = None, least_cudnn: str | None = None
    ) -> list[Attempt]:
        """One for each kind of that major, the oldest first."""
        if (key := (cuda_major, cudnn_major, least_cudnn)) not in self._tried:
            floor = Bound("cudnn", f">={least_cudnn}", f"it needs cuDNN {least_cudnn}")
            more = [*(["cudnn"] if cudnn_major else []), *([COMPAT] if self.with_compat else [])]
            requirements = Requirements(
                components=frozenset({"runtime", *more}),
                cudnn_major=cudnn_major,
                bounds=(floor,) if least_cudnn else (),
            )
            # The glibc that counts is that of the package's own wheels, which may be older.
            hosts = [replace(host, glibc=None) for host in self.hosts]
            kinds = (kind for kind in self.kinds if major(kind.cuda or "0") == cuda_major)
            self._tried[key] = [attempt(manifest, hosts, requirements) for manifest in kinds]
        return self._tried[key]

    def best(self, cuda_major: int, cudnn_major: int | None = None) -> Attempt | None:
        """None for a major that no kind has."""
        tried = reversed(self.attempts(cuda_major, cudnn_major))
        return min(tried, key=lambda toolkit: len(toolkit.problems), default=None)

    def fitting_majors(self) -> list[int]:
        return [known for known in self.majors if any(a.fits for a in self.attempts(known))]

    def as_seen(self, cuda_major: int) -> list[Host]:
        """The hosts, as a program of that major finds them."""
        best = self.best(cuda_major)
        return [compat.seen_by(best.plan, host) if best else host for host in self.hosts]
