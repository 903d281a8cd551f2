"""The machine as constraints on a set of packages, and which of its releases cannot run there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpu_env.model.binary import GpuCode
from gpu_env.model.release import GpuBuild, Release
from gpu_env.model.versions import leading_numbers, major, numbers
from gpu_env.programs.metadata import lower_bound
from gpu_env.resolver import fit, own_code
from gpu_env.resolver.toolkits import Toolkits
from gpu_env.vendors.nvidia import projects
from gpu_env.vendors.nvidia.toolkits import WITHOUT_A_KIND


@dataclass(frozen=True)
class Misfit:
    release: Release
    text: str
    needs_newer: bool = False
    """Whether a later release may fit, and not an earlier one."""
    bound: str = ""
    """The versions that may fit, where more is known than that."""
    hint: str = ""
    """What to do, where no other version helps."""

    @property
    def constraint(self) -> str:
        bound = self.bound or f"{'>' if self.needs_newer else '<'}{self.release.public}"
        return self.release.name + bound


def constraints(toolkits: Toolkits) -> list[str]:
    """Those on NVIDIA's wheels, which spare a look into each release that requires them."""
    fitting, lines = toolkits.fitting_majors(), []
    for cuda_major in toolkits.majors:
        if cuda_major not in fitting:
            lines += projects.ruling_out(cuda_major)
            continue
        tried = toolkits.attempts(cuda_major)
        oldest = next(attempt for attempt in tried if attempt.fits)
        if oldest is not tried[0] and not toolkits.with_compat:
            lines += projects.from_release(str(oldest.plan.cuda))
        lines += _cudnn_ceiling(toolkits, cuda_major)
    return lines


def _cudnn_ceiling(toolkits: Toolkits, cuda_major: int) -> list[str]:
    """Later releases of cuDNN drop GPUs that their CUDA still serves."""
    kinds = (kind for kind in toolkits.kinds if major(kind.cuda or "0") == cuda_major)
    offered = [c.wheel for kind in kinds for c in kind.candidates if c.wheel.component == "cudnn"]
    newest = max((leading_numbers(wheel.version) for wheel in offered), default=(0,))
    tried = [attempt for attempt in toolkits.attempts(cuda_major, newest[0]) if attempt.fits]
    served = [wheel for attempt in tried if (wheel := attempt.plan.wheel("cudnn"))]
    best = max(served, key=lambda wheel: leading_numbers(wheel.version), default=None)
    if not best or leading_numbers(best.version) == newest:
        return []
    first, second = leading_numbers(best.version)[:2]
    return [f"{best.name}<{first}.{second + 1}"]


def misfits(
    releases: Mapping[str, Release], toolkits: Toolkits, only_major: int | None = None
) -> list[Misfit]:
    """PyTorch's comes first. `only_major` is one that they must all share."""
    found: dict[str, Misfit] = {}
    torch = releases.get("torch")
    for release in sorted(releases.values(), key=lambda release: release is not torch):
        if release.build and (misfit := _on_hosts(release, release.build, toolkits, only_major)):
            found[release.name] = misfit
    if torch and torch.build and "torch" not in found:
        for release in releases.values():
            if release.build and release.build.extends_torch and release.name not in found:
                for misfit in _beside_torch(release, release.build, torch, torch.build):
                    found.setdefault(misfit.release.name, misfit)
    jax, jaxlib = releases.get("jax"), releases.get("jaxlib")
    if jax and jaxlib and Version(jaxlib.public).release > Version(jax.public).release:
        # Older releases of JAX do not require it, and then refuse a later one as they start.
        text = f"{jaxlib} is newer than {jax}, which refuses it"
        found["jaxlib"] = Misfit(jaxlib, text, bound=f"<={jax.public}")
    return list(found.values())


def of_nvidia(releases: Mapping[str, Release], toolkits: Toolkits) -> list[Misfit]:
    """The first of NVIDIA's wheels that breaks the constraints, blamed on what requires it."""
    where = fit.named(toolkits.hosts)
    for bound in map(Requirement, constraints(toolkits)):
        release = releases.get(bound.name)
        if release and not bound.specifier.contains(release.version, prereleases=True):
            too_old = ">" in str(bound.specifier)
            for user in (releases[name] for name in release.parents if name in releases):
                if user.build:
                    text = f"{user} comes with {release}, which does not run on {where}"
                    return [Misfit(user, text, too_old)]
            return [Misfit(release, f"{release} does not run on {where}", too_old)]
    return []


def _on_hosts(
    release: Release, build: GpuBuild, toolkits: Toolkits, only_major: int | None
) -> Misfit | None:
    if build.device != "cuda":
        return None
    found = [
        _with_cuda(release, build, cuda, toolkits, only_major) for cuda in build.cudas or [None]
    ]
    return found[-1] if all(found) else None


def _with_cuda(
    release: Release, build: GpuBuild, cuda: str | None, toolkits: Toolkits, only_major: int | None
) -> Misfit | None:
    hosts = toolkits.as_seen(major(cuda)) if cuda else toolkits.hosts
    code = GpuCode(str(release), cuda, build.cubins, build.ptx)
    for host in hosts:
        for obstacle in own_code.obstacles([code], host):
            text = fit.on(host, hosts, obstacle.text.partition(" (error")[0])
            held = [numbers(arch.rstrip("af")) for arch in (*build.cubins, *build.ptx)]
            own = [numbers(gpu.arch) for gpu in host.gpus if gpu.arch]
            return Misfit(release, text, obstacle.id == own_code.GPU and max(own) > max(held))
    if not cuda:
        return None
    built = f"{release} is built for CUDA {cuda}"
    if only_major and major(cuda) != only_major:
        text = f"{built}, and the other packages use CUDA {only_major}"
        return Misfit(release, text, major(cuda) < only_major)
    fitting = toolkits.fitting_majors()
    tried = toolkits.best(major(cuda))
    if tried and not tried.fits:
        return Misfit(
            release, f"{built}: {tried.problems[0]}", major(cuda) < min(fitting, default=0)
        )
    alike = (archs for known, archs in WITHOUT_A_KIND.items() if major(known) == major(cuda))
    compiled = () if tried else next(alike, ())
    for gpu in (gpu for host in hosts for gpu in host.gpus if compiled):
        if gpu.arch and major(gpu.arch) > max(map(major, compiled)):
            return Misfit(release, f"{built}, which has no code for {fit.gpu_name(gpu)}", True)
    with_cudnn = build.cudnn and toolkits.best(major(cuda), build.cudnn)
    if with_cudnn and not (with_cudnn.fits or with_cudnn.absent):
        text = f"{release} needs cuDNN {build.cudnn}, which does not run on {fit.named(hosts)}"
        return Misfit(release, text, build.cudnn == 8)
    return None


def _beside_torch(
    release: Release, build: GpuBuild, torch: Release, base: GpuBuild
) -> Iterator[Misfit]:
    """Of two that disagree, the later one gives way."""
    wanted = SpecifierSet(build.torch)
    if not wanted.contains(torch.public, prereleases=True):
        is_behind = Version(torch.public) >= (lower_bound(wanted) or Version("0"))
        text = f"{release} needs torch{wanted}, but {torch} was chosen"
        yield Misfit(torch if is_behind else release, text)
    elif base.shims and (lacking := set(build.shims).difference(base.shims)):
        yield Misfit(release, f"{release} calls {min(lacking)}, which {torch} lacks")
    elif build.cudas and base.cudas and build.device == base.device:
        depth = 2 if build.same_minor and all("." in cuda for cuda in build.cudas) else 1
        own, theirs = (
            [numbers(cuda)[:depth] for cuda in build.cudas],
            numbers(base.cudas[0])[:depth],
        )
        if theirs not in own:
            text = f"{release} is built for CUDA {build.cudas[-1]}, and {torch} for {base.cudas[0]}"
            yield Misfit(release if min(own) > theirs else torch, text)
    elif len(build.cudas) == 1 and base.device != "cuda" and "runtime" in build.links:
        yield Misfit(release, f"{release} is built for CUDA, and {torch} is not")


def sole_majors(releases: Mapping[str, Release]) -> dict[int, Release]:
    """Each major of CUDA that some release is bound to."""
    found: dict[int, Release] = {}
    for release in releases.values():
        majors = {major(cuda) for cuda in release.build.cudas} if release.build else set()
        if len(majors) == 1:
            found.setdefault(majors.pop(), release)
    return found
