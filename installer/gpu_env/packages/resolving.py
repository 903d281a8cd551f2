"""One resolution by uv, with each release's file and build."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import unquote, urldefrag

import tomli_w
from packaging.utils import canonicalize_name

from gpu_env.fetch import urls
from gpu_env.model.errors import FetchError, NoFitError
from gpu_env.model.project import Declared, Direct, Project
from gpu_env.model.release import GpuBuild, PackageFile, Release
from gpu_env.packages.indexes import identify
from gpu_env.packages.known_builds import KnownBuilds, is_plain
from gpu_env.packages.platforms import Platform
from gpu_env.packages.uv import Outcome, Uv
from gpu_env.system.threads import Pool

_ROOT = "gpu-env-request"
_LINE = re.compile(r"(?m)^([\w.-]+)(?:==(\S+)| @ \S+)[^#\n]*(?:# via (.*))?$")
_MOST_SOURCES = 60
_AT_ONCE = 16

Releases = Mapping[str, Release]


class NoSolution(NoFitError):
    """uv has shown that no set of versions meets the requirements."""


@dataclass(frozen=True)
class Limits:
    """What we add to a project's own requirements."""

    constraints: tuple[str, ...] = ()
    pages: tuple[str, ...] = ()
    """Those of PyTorch's index to look at too."""
    wheels_only: tuple[str, ...] = ()


class Resolver:
    def __init__(self, uv: Uv, builds: KnownBuilds) -> None:
        self.uv, self.indexes, self.builds = uv, uv.indexes, builds
        self.pool = Pool(_AT_ONCE)
        self._stated: dict[tuple[str, str], dict[str, object]] = {}
        self._described: dict[object, Release] = {}

    def versions(self, project: Project, platform: Platform, limits: Limits) -> dict[str, Release]:
        """With no file looked up. Raises NoSolution."""
        for _ in range(_MOST_SOURCES):
            done = self._compile(project, platform, limits)
            if done.is_good:
                return {release.name: release for release in _parse(done.out, project, platform)}
            known = len(self._stated)
            self._stated.update(filter(None, map(_stated_by, done.sources)))
            if len(self._stated) == known:
                break
        raise _failure(done)

    def resolve(self, project: Project, platform: Platform, limits: Limits) -> dict[str, Release]:
        """Each release that may have to do with the GPU has its file and its build."""
        found = self.versions(project, platform, limits)
        wanted = [release for release in found.values() if not is_plain(release.name)]
        return found | self.with_files(wanted, project, platform, limits.pages)

    def with_files(
        self, among: Sequence[Release], project: Project, platform: Platform, pages: Sequence[str]
    ) -> dict[str, Release]:
        def describe(release: Release) -> Release:
            first = (*self.sources_for(release.name, project, platform), *pages)
            allowed = allowed_hashes(release, project)
            key = (release.name, release.version, platform, first if "+" in release.version else ())
            if release.direct:
                return self.builds.describe(release, platform.name)
            if key not in self._described:
                file = self._file(release, platform, first, allowed)
                self._described[key] = self.builds.describe(
                    replace(release, file=file), platform.name
                )
            return replace(self._described[key], parents=release.parents)

        return {release.name: release for release in self.pool.map(describe, among)}

    def learn(self, file: PackageFile, build: GpuBuild) -> None:
        self.builds.learn(file, build)
        self._described.clear()

    def sources_for(self, name: str, project: Project, platform: Platform) -> list[str]:
        own = [d for d in applying(project, platform) if name_of(d) == name and d.index]
        return list(filter(None, (self.indexes.for_requirement(d.index) for d in own)))

    def _file(
        self, release: Release, platform: Platform, first: Sequence[str], allowed: set[str]
    ) -> PackageFile:
        source = None
        for files in self.indexes.files_of(release.name, release.version, first):
            best = platform.best(f for f in files if f.sha256 in allowed) or platform.best(files)
            if best and best.is_wheel:
                return best
            source = source or best
        if not source:
            cause = f"uv chose it, and no index lists a file of it for Python 3.{platform.python}"
            raise FetchError(f"cannot find {release}", cause=cause, hint="try again")
        return source

    def _compile(self, project: Project, platform: Platform, limits: Limits) -> Outcome:
        def listing(option: str, lines: Sequence[object]) -> list[str | Path]:
            text = "".join(f"{line}\n" for line in lines)
            return [option, self.uv.write(".txt", text)] if lines else []

        versions = locked_versions(project, platform)
        if not self.indexes.torch_root:
            versions = {name: version.partition("+")[0] for name, version in versions.items()}
        preferred = (f"{name}=={version}" for name, version in versions.items())
        sources = [d.name for d in project.direct if d.name and not wheel_of(d)]
        options = {
            "find-links": list(limits.pages),
            "dependency-metadata": list(self._stated.values()),
        }
        arguments = [
            *("pip", "compile", self.uv.write("/pyproject.toml", self._request(project, platform))),
            *("--no-header", "--annotation-style", "line"),
            *("--python-version", f"3.{platform.python}", "--python-platform", platform.for_uv),
            *listing("--constraints", [*project.constraints, *limits.constraints]),
            *listing("--overrides", project.overrides),
            *listing("--excludes", sources),
            *listing("--output-file", list(preferred)),
            *(f"--only-binary={name}" for name in (*project.wheels_only, *limits.wheels_only)),
        ]
        return self.uv.run_without_builds(arguments, options=options)

    def _request(self, project: Project, platform: Platform) -> str:
        lines, sources, names = [], {}, dict[str, str]()
        for declared in applying(project, platform):
            lines.append(str(declared.requirement).partition(";")[0].strip())
            if url := declared.index and self.indexes.for_requirement(declared.index):
                index = names.setdefault(url, f"index-{len(names)}")
                sources[name_of(declared)] = {"index": index}
        for direct in project.direct:
            if (wheel := wheel_of(direct)) and platform.holds(direct.marker):
                lines.append(f"{wheel.name}[{','.join(direct.extras)}] @ {address_of(direct)}")
        indexes = [
            {"name": name, "url": self.indexes.for_uv(url), "explicit": True}
            for url, name in names.items()
        ]
        return tomli_w.dumps(
            {
                "project": {"name": _ROOT, "version": "0", "dependencies": lines},
                "tool": {"uv": {"sources": sources, "index": indexes}},
            }
        )


def name_of(declared: Declared) -> str:
    return canonicalize_name(declared.requirement.name)


def applying(project: Project, platform: Platform) -> list[Declared]:
    return [d for d in project.requirements if platform.holds(d.requirement.marker)]


def locked_versions(project: Project, platform: Platform) -> dict[str, str]:
    """A lock may hold a build for each extra. That of the requirement's own index counts."""
    named = {name_of(d): d.index for d in applying(project, platform) if d.index}
    rows = [row for row in project.locked if platform.holds(row.marker)]
    rows.sort(key=lambda row: (row.index == named.get(row.name), "+" not in row.version))
    return {row.name: row.version for row in rows}


def allowed_hashes(release: Release, project: Project) -> set[str]:
    """By the project's own files. Empty allows any."""
    locked = (
        r.hashes for r in project.locked if (r.name, r.version) == (release.name, release.version)
    )
    stated = (d.hashes for d in project.requirements if d.hashes and name_of(d) == release.name)
    return set(release.direct.hashes if release.direct else ()).union(*locked, *stated)


def address_of(direct: Direct) -> str:
    return Path(direct.location).as_uri() if os.path.isabs(direct.location) else direct.location


def wheel_of(direct: Direct) -> Release | None:
    """None for a source."""
    url, fragment = urldefrag(address_of(direct))
    filename = unquote(url.partition("?")[0].rpartition("/")[2])
    if not (filename.endswith(".whl") and (found := identify(filename))):
        return None
    digest = re.search(r"sha256=([0-9a-f]{64})", fragment)
    file = PackageFile(filename, url, digest[1] if digest else None)
    return Release(found[0], str(found[1]), file, direct=direct)


def archive_of(release: Release) -> Release:
    """With its file, where it is an archive that a path or a URL names."""
    address = address_of(release.direct).partition("#")[0] if release.direct else ""
    if release.file or address.startswith("git+") or not address.endswith((".gz", ".zip")):
        return release
    return replace(release, file=PackageFile(address.rpartition("/")[2], address))


def _parse(text: str, project: Project, platform: Platform) -> Iterator[Release]:
    direct = (wheel_of(direct) for direct in project.direct if platform.holds(direct.marker))
    wheels = {wheel.name: wheel for wheel in direct if wheel}
    for name, version, via in _LINE.findall(text):
        parents = tuple(w for w in via.split(", ") if w != _ROOT and re.fullmatch(r"[\w.-]+", w))
        if version or name in wheels:
            yield replace(wheels.get(name) or Release(name, version), parents=parents)


def _stated_by(folder: Path) -> tuple[tuple[str, str], dict[str, object]] | None:
    """What a source package's author got when they built it, and packed beside the source."""
    infos = [*folder.glob("*.egg-info"), *folder.glob("*/*.egg-info"), folder]
    stated = [Distribution.at(info) for info in infos if (info / "PKG-INFO").is_file()]
    if not stated:
        return None
    name, version = canonicalize_name(stated[-1].name), stated[-1].version
    own = (index.requires for index in reversed(stated) if canonicalize_name(index.name) == name)
    requires = next(filter(None, own), [])
    extras = stated[-1].metadata.get_all("Provides-Extra") or []
    row = {"name": name, "version": version, "requires-dist": requires, "provides-extras": extras}
    return (name, version), dict(row)


def _failure(done: Outcome) -> NoFitError | FetchError:
    cause = done.summary.replace(f"{_ROOT} depends on", "you require")
    if "No solution found" in done.err and not re.search(
        r"40[13] \w+|could not be queried", done.err
    ):
        cause = cause.removeprefix("No solution found when resolving dependencies").lstrip(": ")
        return NoSolution(
            "the requirements cannot be met",
            cause=cause,
            hint="loosen the pins that the cause names",
        )
    if done.sources:
        cause = f"{cause.partition(' The build backend')[0]}, which does not state what it requires"
        return NoSolution("cannot resolve without a build", cause=cause, hint="pin another release")
    server = re.search(r"https?://[^\s`)]+", done.err)
    hint = f"check your access to {urls.shown(server[0])}" if server else "check that requirement"
    return FetchError("uv could not resolve the requirements", cause=cause, hint=hint)
