"""Why a build of a package does not fit some hosts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gpu_env.compat import rules as compat
from gpu_env.model.binary import GpuCode
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.versions import major, numbers
from gpu_env.model.wording import listed
from gpu_env.programs.packages.builds import Build
from gpu_env.programs.packages.facts import gpu_code
from gpu_env.resolver import fit, own_code
from gpu_env.resolver.toolkits import Toolkits
from gpu_env.resolver.wheels import Attempt
from gpu_env.vendors.nvidia.drivers import runs


@dataclass(frozen=True)
class Judge:
    catalog: Catalog
    hosts: Sequence[Host]
    python: int | None
    has_index: bool
    """Whether a package's own index may be used."""
    with_compat: bool = False

    @cached_property
    def _toolkits(self) -> Toolkits:
        return Toolkits(self.catalog, self.hosts, self.with_compat)

    def toolkit(self, build: Build) -> Attempt | None:
        """The best try at the CUDA and the cuDNN that it needs. None where we have no such kind."""
        cudnn = _cudnn_from_us(build)
        attempts = self._toolkits.attempts(
            major(build.cuda), major(cudnn) if cudnn else None, cudnn
        )
        return min(attempts, key=lambda tried: len(tried.problems), default=None)

    def objection(self, build: Build) -> str | None:
        """A sentence that starts with the build."""
        tried = self.toolkit(build)
        for host in self.hosts:
            if lack := self._lack(build, compat.seen_by(tried.plan, host) if tried else host):
                where = f" on {host.label}" if len(self.hosts) > 1 else ""
                return f"{build} {lack}{where}"
        brings_cuda = build.package.own_wheels == "always"
        if not (tried.fits if tried else brings_cuda):
            cudnn = _cudnn_from_us(build)
            needed = f"cuDNN {cudnn}" if cudnn else "runtime"
            gpus = listed(dict.fromkeys(gpu.name for host in self.hosts for gpu in host.gpus))
            return f"{build} has no {needed} that runs on {gpus or fit.named(self.hosts)}"
        if build.index_url and not self.has_index:
            return f"{build} is only on {build.package.title}'s own index, which is turned off"
        return None

    def has_wheel(self, pythons: Sequence[int]) -> bool:
        return not (self.python and pythons) or pythons[0] <= self.python <= pythons[-1]

    def _lack(self, build: Build, host: Host) -> str | None:
        if build.glibc and host.platform not in build.glibc:
            return f"has no wheel for {host.platform}"
        code = GpuCode(
            "", None, *gpu_code(build.project, str(build.version), build.cuda, host.platform)
        )
        for gpu in host.gpus:
            if any(own_code.obstacles([code], Host(gpus=(gpu,)))):
                return f"has no kernels for {gpu.name}"
        if host.cuda and not runs(host.cuda, build.cuda):
            return f"needs a newer driver than {host.driver or f'one for CUDA {host.cuda}'}"
        floor = build.glibc.get(host.platform)
        if floor and host.glibc and numbers(host.glibc) < numbers(floor):
            return f"needs glibc {floor}, and not {host.glibc}"
        if not self.has_wheel(build.pythons):
            return f"has no wheel for Python 3.{self.python}"
        return None


def _cudnn_from_us(build: Build) -> str | None:
    return None if build.package.own_wheels == "always" else build.cudnn
