"""The set that runs on some hosts: resolve, judge, rule out each misfit, and resolve again."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpu_env.model.errors import FetchError, NoFitError
from gpu_env.model.project import Declared, Project
from gpu_env.model.release import Release
from gpu_env.model.reporter import Reporter
from gpu_env.model.systems import WINDOWS, system_of
from gpu_env.packages import torch_builds
from gpu_env.packages.indexes import NoAnswer
from gpu_env.packages.platforms import Platform
from gpu_env.packages.resolving import (
    Limits,
    NoSolution,
    Releases,
    Resolver,
    applying,
    locked_versions,
    name_of,
)
from gpu_env.resolver import releases as judge
from gpu_env.resolver.releases import Misfit
from gpu_env.resolver.toolkits import Toolkits

_MOST_ROUNDS = 40


@dataclass(frozen=True)
class Solution:
    project: Project
    platform: Platform
    releases: Releases
    pages: tuple[str, ...] = ()
    """Those of PyTorch's index that it needs."""
    free: Releases = field(default_factory=dict)
    """What the requirements give, with no regard to the machine."""
    passed_over: Mapping[str, Misfit] = field(default_factory=dict)
    needs_compat: bool = False


class Solver:
    def __init__(self, resolver: Resolver, reporter: Reporter) -> None:
        self.resolver, self._reporter = resolver, reporter
        self.torch_index_failed = False

    def freely(self, project: Project, platform: Platform) -> Solution:
        """Raises NoSolution."""
        pages = self._named_pages(project, platform)
        releases = self.resolver.resolve(project, platform, Limits(pages=pages))
        extensions = (r.name for r in releases.values() if r.build and r.build.extends_torch)
        names = set(map(name_of, applying(project, platform)))
        if "torch" not in names and any(name.startswith("torch") for name in extensions):
            # Some releases of torchaudio and torchcodec do not require it.
            more = Declared(Requirement("torch"))
            project = replace(project, requirements=(*project.requirements, more))
            if "torch" not in releases:
                return self.freely(project, platform)
        return Solution(project, platform, releases, pages, releases)

    def fitting(
        self, free: Solution, toolkits: Toolkits, only_major: int | None = None
    ) -> Solution | None:
        """Its packages share one major of CUDA, where their pins allow it."""
        found = self._best(free, toolkits, only_major)
        if found and not only_major and len(majors := judge.sole_majors(found.releases)) > 1:
            return self._best(free, toolkits, min(majors)) or found
        return found

    def misfits(
        self, solution: Solution, toolkits: Toolkits, only_major: int | None = None
    ) -> list[Misfit]:
        found = judge.misfits(solution.releases, toolkits, only_major)
        torch = solution.releases.get("torch")
        wanted = "rocm" if torch_builds.amd_archs(toolkits.hosts) else "cuda"
        if torch and torch.build and torch.build.device != wanted:
            if self.chosen_device(solution.project, solution.platform) == torch.build.device:
                return found
            device = {"cpu": "the CPU alone", "rocm": "ROCm", "cuda": "CUDA"}[torch.build.device]
            if self._is_pypis_for_windows(torch, solution.platform):
                text = f"{torch}, as every PyTorch for Windows on PyPI, is built for {device}"
                hint = "its builds for CUDA are on PyTorch's index: allow it, or a mirror, with "
                return [Misfit(torch, text, bound="<0", hint=f"{hint}--torch-index")]
            return [Misfit(torch, f"{torch} is built for {device}"), *found]
        return found if wanted == "rocm" else found or judge.of_nvidia(solution.releases, toolkits)

    def _is_pypis_for_windows(self, torch: Release, platform: Platform) -> bool:
        """Whether no other release is worth a try. A wheelhouse may hold a labelled build."""
        if system_of(platform.name) != WINDOWS or "+" in torch.version:
            return False
        return not any(own.local for own in self.resolver.indexes.wheels_of("torch", platform))

    def chosen_device(self, project: Project, platform: Platform) -> str | None:
        """Where the project itself asks for a PyTorch that is not for CUDA."""
        indexes = self.resolver.indexes
        named = [index.url for index in project.indexes if index.role != "explicit"]
        named += self.resolver.sources_for("torch", project, platform)
        builds = [*map(indexes.build_at, named), *self._labels(project, platform).values()]
        devices = (re.match("cpu|rocm", build or "") for build in builds)
        return next((device[0] for device in devices if device), None)

    def _best(self, free: Solution, toolkits: Toolkits, only_major: int | None) -> Solution | None:
        best = self._excluding(free, toolkits, only_major, Limits(pages=free.pages))
        project, torch = free.project, free.releases.get("torch")
        if not torch or free.pages or self.resolver.sources_for("torch", project, free.platform):
            return best
        locked = {Version(row.version).public for row in project.locked if row.name == "torch"}

        def merit(version: Version) -> tuple[bool, Version]:
            return version.public in locked, version

        def merit_of(solution: Solution | None) -> tuple[bool, Version]:
            own = solution and solution.releases.get("torch")
            return merit(Version(own.public if own else "0"))

        if merit_of(best) >= merit_of(free):
            return best
        allowed = _allowed("torch", project, free.platform)
        choices = []
        for build in self._offered(toolkits, free.platform, only_major):
            if versions := list(allowed.filter(build.versions)):
                choices.append((max(map(merit, versions)), max(versions), build.name))
        own = [release.name for release in free.releases.values() if release.build]
        for hope, newest, name in sorted(choices, key=lambda choice: choice[0], reverse=True):
            if hope > merit_of(best):
                pages = torch_builds.pages_of(self.resolver, name, own)
                limits = Limits((f"torch<={newest}",), pages)
                found = self._excluding(free, toolkits, only_major, limits)
                best = found if merit_of(found) > merit_of(best) else best
        return best

    def _offered(
        self, toolkits: Toolkits, platform: Platform, only_major: int | None
    ) -> list[torch_builds.TorchBuild]:
        is_the_only_one = bool(torch_builds.amd_archs(toolkits.hosts))
        if is_the_only_one and not self.resolver.indexes.torch_root:
            raise NoFitError(
                "cannot take PyTorch for an AMD GPU",
                cause="its ROCm builds are only on PyTorch's index, and --torch-index is none",
                hint="leave that out, or name a mirror",
            )
        if self.torch_index_failed or not self.resolver.indexes.torch_root:
            return []
        builds = torch_builds.worth_trying(toolkits)
        builds = [name for name in builds if not only_major or name.startswith(f"cu{only_major}")]
        try:
            return torch_builds.offered(self.resolver, builds, platform)
        except FetchError as error:
            if is_the_only_one:
                raise NoAnswer(error.message, cause=error.cause, hint=error.steps) from error
            self.torch_index_failed = True
            self._reporter.warn(
                f"PyTorch's index does not answer ({error.cause}), so only the default index counts"
            )
            return []

    def _excluding(
        self, free: Solution, toolkits: Toolkits, only_major: int | None, limits: Limits
    ) -> Solution | None:
        on_gpu = [name for name, r in free.releases.items() if r.build and not r.is_source]
        ours = [] if torch_builds.amd_archs(toolkits.hosts) else judge.constraints(toolkits)
        limits = replace(
            limits, constraints=(*limits.constraints, *ours), wheels_only=tuple(on_gpu)
        )
        passed_over = {m.release.name: m for m in self.misfits(free, toolkits, only_major)}
        found = replace(free, pages=limits.pages, needs_compat=toolkits.with_compat)
        if limits.pages == free.pages and not passed_over:
            return found
        seen: set[str] = set()
        for _ in range(_MOST_ROUNDS):
            try:
                releases = self.resolver.resolve(free.project, free.platform, limits)
            except NoSolution:
                return None
            found = replace(found, releases=releases, passed_over=passed_over)
            misfits = [*self.misfits(found, toolkits, only_major), *_lost_gpu(free, releases)]
            if not misfits:
                return found
            if limits.pages:  # There, a labelled build of an earlier release may follow.
                misfits = [replace(m, bound="") if m.bound == "<0" else m for m in misfits]
            lines = []
            for misfit in misfits:
                passed_over.setdefault(misfit.release.name, misfit)
                lines.append(_ruling_out(misfit))
                if misfit.release.name in seen:
                    lines += self.ceiling(misfit, free.platform, toolkits, only_major)
                seen.add(misfit.release.name)
            limits = replace(limits, constraints=(*limits.constraints, *lines))
        return None

    def ceiling(
        self, misfit: Misfit, platform: Platform, toolkits: Toolkits, only_major: int | None = None
    ) -> list[str]:
        """Rule out a whole run of releases that are too new, with a look into only a few."""
        release = misfit.release
        if misfit.needs_newer or release.name == "torch" or release.direct:
            return []
        listed = self.resolver.indexes.wheels_of(release.name, platform)
        earlier = sorted(version for version in listed if version <= Version(release.public))

        def is_too_new(version: Version) -> bool:
            other = Release(release.name, str(version), listed[version])
            described = {other.name: self.resolver.builds.describe(other, platform.name)}
            found = judge.misfits(described, toolkits, only_major)
            return bool(found) and not found[0].needs_newer

        first = bisect_left(earlier, True, key=is_too_new)
        return [f"{release.name}<{version.public}" for version in earlier[first : first + 1]]

    def _labels(self, project: Project, platform: Platform) -> dict[str, str]:
        """The builds that pins such as `torch==2.1.0+cu118` name."""
        texts = locked_versions(project, platform)
        texts = {} if project.lock and project.indexes else texts
        bounded = (d for d in applying(project, platform) if d.requirement.specifier)
        texts |= {name_of(declared): str(declared.requirement.specifier) for declared in bounded}
        labels = {name: torch_builds.label_in(text) for name, text in texts.items()}
        return {name: label for name, label in labels.items() if label}

    def _named_pages(self, project: Project, platform: Platform) -> tuple[str, ...]:
        """A pin of a build is often meant for a `--index-url` on the command line."""
        indexes = self.resolver.indexes
        listed = {indexes.build_at(index.url) for index in project.indexes}
        labels = self._labels(project, platform)
        pages: list[str] = []
        try:
            for build in set(labels.values()) - listed:
                pages += torch_builds.pages_of(self.resolver, build, labels)
        except FetchError as error:
            raise NoAnswer(error.message, cause=error.cause, hint=error.steps) from error
        return tuple(pages)


def _allowed(name: str, project: Project, platform: Platform) -> SpecifierSet:
    own = [d.requirement for d in applying(project, platform)] + list(project.constraints)
    return SpecifierSet(",".join(str(r.specifier) for r in own if r.name.lower() == name))


def _lost_gpu(free: Solution, releases: Releases) -> Iterator[Misfit]:
    """A release from before a package used the GPU is no answer."""
    for name, release in releases.items():
        with suppress(KeyError):
            before = free.releases[name].build
            if before and before.cudas and not (release.build or release.unjudged):
                yield Misfit(release, f"{release} does not use the GPU", needs_newer=True)


def _ruling_out(misfit: Misfit) -> str:
    release = misfit.release
    if release.file and release.is_source and not misfit.needs_newer:
        return f"{release.name}<0"  # Each earlier source would have to be fetched, to no end.
    if release.build and release.build.device == "cpu" and not misfit.bound:
        return f"{release.name}!={release.version}"  # A wheelhouse may hold one among the others.
    return misfit.constraint
