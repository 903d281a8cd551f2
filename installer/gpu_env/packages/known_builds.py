"""The build of each wheel: read once, kept by its hash, and completed from the tables."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from packaging.version import Version

from gpu_env.model.errors import FetchError
from gpu_env.model.release import GpuBuild, PackageFile, Release
from gpu_env.model.systems import system_of
from gpu_env.model.versions import major
from gpu_env.packages import table
from gpu_env.packages.indexes import Indexes
from gpu_env.packages.look_inside import look_inside
from gpu_env.packages.remote import RemoteFile
from gpu_env.programs.files import DAMAGED_ZIP
from gpu_env.programs.packages.builds import builds_of, published
from gpu_env.programs.packages.facts import gpu_code, known_cuda, stays_on_cpu
from gpu_env.programs.packages.table import is_wrapper, package_named
from gpu_env.system import files
from gpu_env.vendors.nvidia import projects

_FORMAT = 1


class KnownBuilds:
    def __init__(self, folder: Path, indexes: Indexes) -> None:
        self._folder, self._indexes = folder, indexes
        self._read: dict[str, GpuBuild | None] = {}

    def describe(self, release: Release, platform: str) -> Release:
        file = release.file
        if not file or is_plain(release.name):
            return release
        if not file.is_wheel:
            return replace(release, build=_of_source(release, platform))
        build, unjudged = None, None
        try:
            build = None if file.filename.endswith("-any.whl") else self._of(release.name, file)
        except FetchError as error:
            unjudged = error.cause
        except (*DAMAGED_ZIP, OSError) as error:
            unjudged = f"its wheel cannot be read ({error})"
        return replace(release, build=_with_tables(release, build, platform), unjudged=unjudged)

    def learn(self, file: PackageFile, build: GpuBuild) -> None:
        """What the whole wheel has shown, for as long as this command runs."""
        self._read[file.url] = build

    def _keep(self, file: PackageFile, build: GpuBuild | None) -> None:
        self._read[file.url] = build
        if path := self._path(file):
            with suppress(OSError):  # It would only be read again.
                files.make_folders(path.parent)
                files.write_text(path, json.dumps(build and asdict(build)))

    def _of(self, name: str, file: PackageFile) -> GpuBuild | None:
        if file.url not in self._read:
            try:
                self._read[file.url] = self._kept(file)
            except (OSError, ValueError, TypeError, AttributeError):
                self._keep(file, look_inside(name, file, RemoteFile(file, self._indexes)))
        return self._read[file.url]

    def _kept(self, file: PackageFile) -> GpuBuild | None:
        if not (path := self._path(file)):
            raise FileNotFoundError
        row = json.loads(path.read_bytes())
        return None if row is None else build_from(row)

    def _path(self, file: PackageFile) -> Path | None:
        is_named = file.sha256 and file.sha256.isalnum()
        return self._folder / f"builds-{_FORMAT}" / f"{file.sha256}.json" if is_named else None


def build_from(row: dict[str, object]) -> GpuBuild:
    """Raises TypeError for a key that it does not know."""
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in row.items()}
    return GpuBuild(**values)  # type: ignore[arg-type]


def is_plain(name: str) -> bool:
    is_listed = name in table.names("plain") or name in table.names("followers")
    row = package_named(name)
    is_listed = is_listed or bool(row and name in row.cpu_projects)
    return is_listed or projects.is_library(name) or is_wrapper(name)


def _of_source(release: Release, platform: str) -> GpuBuild | None:
    """What the table knows of a release holds for its major, and a ceiling for earlier ones."""
    row, own = package_named(release.name), Version(release.version)
    for known in builds_of(row.name) if row and row.follows else ():
        if own.major == known.version.major:
            cubins, ptx = gpu_code(release.name, release.public, known.cuda, platform)
            ceiling = ",".join(bound for bound in known.pin.split(",") if bound.startswith("<"))
            ceiling = ceiling if own.release <= known.version.release else ""
            return GpuBuild(cubins=cubins, ptx=ptx, extends_torch=True, torch=ceiling)
    return None


def _with_tables(release: Release, build: GpuBuild | None, platform: str) -> GpuBuild | None:
    row = package_named(release.name)
    if row and stays_on_cpu(row, release.public, system_of(platform)):
        return None
    if row and release.name in row.projects and not (build and build.device != "cuda"):
        cuda, cudnn = known_cuda(release.name, release.public)
        if not cuda and (listed := published(row, release.name, release.version)):
            cuda = listed.cuda if "+" not in release.version and not row.variants else None
        if not (build and build.cudas) and cuda:
            build = replace(build or GpuBuild(), cudas=(cuda,))
        if build and cuda and cudnn and major(cuda) == major(build.cudas[0]):
            build = replace(build, cudnn=build.cudnn or major(cudnn))
    if build and len(build.cudas) == 1 and not (build.cubins or build.ptx):
        cubins, ptx = gpu_code(release.name, release.public, build.cudas[0], platform)
        build = replace(build, cubins=cubins, ptx=ptx)
    if build and (facts := table.extension(release.name, release.public)):
        torch, same_minor = facts.get("torch", build.torch), facts.get("same-minor", False)
        build = replace(build, extends_torch=True, torch=torch, same_minor=same_minor)
    return build
