"""Bringing a venv's wheels in line with a resolved set."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from glob import escape, glob
from pathlib import Path

import tomli_w
from packaging.utils import canonicalize_name

from gpu_env.fetch.retry import QUIET
from gpu_env.fetch.urls import local_path
from gpu_env.model.errors import FetchError, GpuEnvError
from gpu_env.model.program import Distribution
from gpu_env.model.release import PackageFile, Release
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.model.wording import counted, size
from gpu_env.packages.large_wheels import LARGE, WheelCache
from gpu_env.packages.linking import link_wheel
from gpu_env.packages.remote import size_of
from gpu_env.packages.resolving import Resolver, archive_of, wheel_of
from gpu_env.packages.torch_builds import label_in
from gpu_env.programs.packages.table import package_named
from gpu_env.programs.python import PythonEnvironment, dist_infos, record_rows
from gpu_env.system.threads import Pool
from gpu_env.vendors.nvidia import projects
from gpu_env.vendors.nvidia.components import component_of


def installed_in(venv: Path) -> dict[str, Distribution]:
    """By the names of their folders alone, which is quick."""
    site_dirs = PythonEnvironment.at(str(venv)).site_dirs if venv.is_dir() else ()
    found = {}
    for folder in (folder for site_dir in site_dirs for folder in dist_infos(site_dir)):
        name, _, version = Path(folder).stem.rpartition("-")
        found[str(canonicalize_name(name))] = Distribution(canonicalize_name(name), version, folder)
    return found


def is_whole(distribution: Distribution) -> bool:
    site_dir = os.path.dirname(distribution.folder)
    paths = (row[0] for row in record_rows(distribution.folder) if not row[0].endswith(".pyc"))
    return all(os.path.lexists(f"{site_dir}/{path}") for path in paths)


def rivals(present: Mapping[str, Distribution], wanted: Mapping[str, Release]) -> list[str]:
    """Other builds of what is wanted, which own the same files: cupy-cuda12x beside 13x."""

    def kind(name: str) -> str:
        row = package_named(name)
        if row and name in (*row.projects, *(() if row.cpu_is_base else row.cpu_projects)):
            return row.name
        return f"nvidia {component_of(name)}" if projects.is_library(name) else name

    kinds = set(map(kind, wanted))
    return [name for name in present if name not in wanted and kind(name) in kinds]


def overwriters(wanted: Mapping[str, Release]) -> dict[str, str]:
    """Each build for the GPU that must go in after the CPU's, which another package requires."""
    rows = (row for row in filter(None, map(package_named, wanted)) if not row.cpu_is_base)
    pairs = ((gpu, cpu) for row in rows for gpu in row.projects for cpu in row.cpu_projects)
    return {gpu: cpu for gpu, cpu in pairs if gpu in wanted and cpu in wanted}


class Installer:
    def __init__(
        self, resolver: Resolver, cache: WheelCache, sources: Sources, reporter: Reporter
    ) -> None:
        self._resolver, self._uv, self._indexes = resolver, resolver.uv, resolver.indexes
        self._cache, self._sources, self._reporter = cache, sources, reporter
        self.downloaded_bytes = 0

    def remove(self, names: Sequence[str], venv: Path) -> None:
        done = self._uv.run(["pip", "uninstall", "--python", venv, *names]) if names else None
        if done and not done.is_good:
            hint = "the venv is as it was; delete it, and run `gpu-env sync` again"
            raise GpuEnvError("cannot remove the old packages", cause=done.summary, hint=hint)

    def add(self, releases: Sequence[Release], venv: Path) -> dict[str, Release]:
        """Install the wheels, and return every release with its file's hash."""
        kept = {r.name: path for r in releases if r.file and (path := self._cache.find(r.file))}
        located = self._resolver.pool.map(self.locate, [r for r in releases if r.name not in kept])
        done = {release.name: release for release in (*releases, *located)}
        unpinned = (r for r in done.values() if r.file and not r.file.sha256 and not _is_large(r))
        done |= self.hashed(list(unpinned))
        rest = [release for release in done.values() if release.name not in kept]
        rest = self._without_those_in_uvs_cache(rest, venv)
        ours = [r for r in rest if _is_large(r) and self._can_read(r)]
        if wheels := [release for release in releases if not release.is_source]:
            total = sum(release.file.size or 0 for release in rest if release.file)
            self._reporter.note(
                f"installing {counted(len(wheels), 'wheel')} ({size(total)} to get)"
            )
        left: list[Release] = []
        linking = threading.Lock()
        with Pool(1) as beside:
            small = beside.submit(self._by_uv, [r for r in rest if r not in ours], venv)

            def use(release: Release, unpacked: Path | None) -> None:
                done[release.name] = release
                if unpacked:
                    small.result()
                    with linking:  # NVIDIA's wheels share files.
                        link_wheel(release, unpacked, venv)
                else:
                    left.append(release)

            where = (self._indexes, self._sources, self._reporter, use)
            try:
                self.downloaded_bytes += self._cache.fetch(ours, *where) if ours else 0
                small.result()
            except BaseException:
                self._indexes.stop.set()
                raise
        self._by_uv(left, venv)
        for name, unpacked in kept.items():
            link_wheel(done[name], unpacked, venv)
        return done

    def hashed(self, releases: Sequence[Release]) -> dict[str, Release]:
        """For files whose index states no hash."""
        done: dict[str, Release] = {}
        if located := list(self._resolver.pool.map(self.locate, releases)):
            where = (self._indexes, self._sources, QUIET)
            self._cache.fetch(located, *where, lambda found, _: done.update({found.name: found}))
        return done

    def locate(self, release: Release) -> Release:
        """A lock's file, at the user's own sources."""
        file = release.file
        if file and not file.url:
            wheel = wheel_of(release.direct) if release.direct else None
            wheel = wheel or (archive_of(replace(release, file=None)) if release.direct else None)
            found = wheel.file if wheel else next(self._copies(release, file), None)
            if not (found or (self._indexes.offline and file.public_url)):
                cause = "no wheelhouse has it" if self._indexes.offline else "no index lists it"
                if release.torch_build and not self._indexes.torch_root:
                    cause = "it is on PyTorch's index, and --torch-index is none"
                hint = "name its source, or resolve again with `gpu-env sync --upgrade`"
                raise FetchError(f"cannot find {file.filename}", cause=cause, hint=hint)
            url, stated = (found.url, found.size) if found else (str(file.public_url), None)
            file = replace(file, url=url, size=file.size or stated)
        if file and not file.size and self._can_read(replace(release, file=file)):
            file = replace(file, size=size_of(file, self._indexes))
        return replace(release, file=file)

    def _can_read(self, release: Release) -> bool:
        return not self._indexes.offline or bool(release.file and local_path(release.file.url))

    def _copies(self, release: Release, file: PackageFile) -> Iterator[PackageFile]:
        build = release.torch_build or label_in(release.version)
        first = (
            [self._indexes.torch_page(build, release.name)]
            if build and self._indexes.torch_root
            else []
        )
        other_bytes = []
        for files in self._indexes.files_of(release.name, release.version, first):
            for other in (other for other in files if other.filename == file.filename):
                if other.sha256 in (None, file.sha256):
                    yield other
                else:
                    other_bytes.append(other)
        yield from other_bytes  # Its download then names both hashes.

    def _without_those_in_uvs_cache(self, releases: list[Release], venv: Path) -> list[Release]:
        """Only uv knows whether it can still vouch for a copy there, so it gets one try."""
        cached = set(
            map(os.path.basename, glob(f"{escape(self._uv.cache)}/archive-v*/*/*.dist-info"))
        )
        near = [
            release
            for release in releases
            if release.file and release.file.sha256 and _is_large(release)
            if f"{'-'.join(release.file.filename.split('-')[:2])}.dist-info" in cached
        ]
        if not (self._sources.reuse and near):
            return releases
        arguments = ("pip", "install", "--offline", "--python", venv, "-r", self._listing(near))
        return (
            [r for r in releases if r not in near] if self._uv.run(arguments).is_good else releases
        )

    def _by_uv(self, releases: Sequence[Release], venv: Path) -> None:
        if wheels := [release for release in releases if not release.is_source]:
            done = self._uv.run(["pip", "install", "--python", venv, "-r", self._listing(wheels)])
            if not done.is_good:
                hint = "nothing was changed; run the command again, which keeps what has arrived"
                if "ash mismatch" in done.err:
                    hint = "nothing was changed; your index has other bytes than the lock pins"
                raise FetchError("cannot install the packages", cause=done.summary, hint=hint)

    def _listing(self, wheels: Sequence[Release]) -> Path:
        """A lock names the very files, where a version may have several builds."""
        rows = []
        for release in wheels:
            assert release.file
            url, path = release.file.url, local_path(release.file.url)
            file = {"path": str(path)} if path else {"url": self._indexes.for_uv(url)}
            pin = {"name": release.file.filename, **file, "hashes": {"sha256": release.file.sha256}}
            row = {"name": release.name, "version": release.version, "wheels": [pin]}
            index = None if path else self._indexes.source_of(url)
            rows.append(row | ({"index": self._indexes.for_uv(index)} if index else {}))
        document = {"lock-version": "1.0", "created-by": "gpu-env", "packages": rows}
        return self._uv.write("/pylock.toml", tomli_w.dumps(document))


def _is_large(release: Release) -> bool:
    return bool(release.file and release.file.is_wheel and (release.file.size or 0) >= LARGE)
