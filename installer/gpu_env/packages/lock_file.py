"""The lock of a project's packages: PEP 751, with each wheel's build under `[tool.gpu-env]`."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w
from packaging.pylock import Pylock

from gpu_env.catalog import fields
from gpu_env.catalog.lock_file import MARKERS
from gpu_env.fetch import urls
from gpu_env.model.host import PLATFORMS
from gpu_env.model.prefix_paths import slashed
from gpu_env.model.project import Direct, Project
from gpu_env.model.release import GpuBuild, PackageFile, Release
from gpu_env.model.table import Form, Table, one_of
from gpu_env.system.documents import read_toml

FORMAT = 1
_TOOL = "gpu-env"
_HINT = "restore the file, or write it again with `gpu-env sync --upgrade`"
_PROJECT = Form(r"[a-z0-9][a-z0-9-]*", "a project's name")
_VERSION = Form(r"([0-9]+!)?[0-9]+(\.[0-9]+)*([a-z.+][a-z0-9.+]*)?", "a version")
_FILENAME = Form(r"[\w.+!-]+", "a file's name")
_BUILD = Form(r"[a-z0-9.]+", "a folder's name")
_FORGES = ("github.com", "gitlab.com", "codeberg.org", "huggingface.co")
_BUILD_FILES = ("setup.py", "setup.cfg", "pyproject.toml")


@dataclass(frozen=True)
class PackagesLock:
    inputs: str
    """The digest of the requirements that it was resolved from."""
    platform: str
    python: int
    releases: Mapping[str, Release]
    """The `location` of a `direct` is as `place_of` gives it."""
    listings: tuple[str, ...] = ()
    """The files that -r named, from the project's folder."""
    extras: tuple[str, ...] = ()
    taken: tuple[str, ...] = ()
    """The extras that were chosen for the GPU, and not by --extra."""
    needs_compat: bool = False
    python_pin: str | None = None
    """What `.python-version` said then."""


def place_of(direct: Direct, folder: Path) -> str:
    """The same on each colleague's machine, and with no part of a URL, which may be secret."""
    if os.path.isabs(direct.location) and not direct.written:
        return slashed(os.path.relpath(direct.location, folder))
    written = urls.split_credentials(direct.written or direct.location)[0]
    return f"sha256:{hashlib.sha256(os.fsencode(written)).hexdigest()}"


def _address(direct: Direct) -> str | None:
    """Its URL, where that cannot hold a secret."""
    url = urls.split_credentials(direct.location)[0].partition("#")[0]
    is_open = urls.server(url)[1] in _FORGES and "?" not in url and not direct.written
    return url if is_open else None


def inputs_of(project: Project, folder: Path) -> str:
    """It leaves out comments, order, and the addresses of mirrors."""
    parts: list[object] = [
        sorted(
            {
                (str(d.requirement), d.index.rpartition("/")[2], d.hashes)
                for d in project.requirements
            }
        ),
        sorted((place_of(d, folder), d.extras, d.editable, _built_by(d)) for d in project.direct),
        sorted(map(str, project.constraints)),
        sorted(map(str, project.overrides)),
        sorted((row.name, row.version) for row in project.locked),
        sorted(index.url.rstrip("/").rpartition("/")[2] for index in project.indexes),
        str(project.python),
        sorted(project.uv_options.items()),
    ]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def build_files(direct: Direct) -> list[Path]:
    """Those that may state what a folder requires."""
    paths = (Path(direct.location, name) for name in _BUILD_FILES)
    return [path for path in paths if os.path.isabs(direct.location) and path.is_file()]


def _built_by(direct: Direct) -> list[str]:
    texts = [] if direct.flattened else [path.read_bytes() for path in build_files(direct)]
    return [hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest() for text in texts]


def lock_text(lock: PackagesLock, folder: Path) -> str:
    own = {
        "format": FORMAT,
        "inputs": lock.inputs,
        "platform": lock.platform,
        "python": f"3.{lock.python}",
        "requirement": lock.listings,
        "extra": lock.extras,
        "gpu-extra": lock.taken,
        "python-version": lock.python_pin,
        "compat": lock.needs_compat,
    }
    document = {
        "lock-version": "1.0",
        "environments": [MARKERS[lock.platform]],
        "requires-python": f"==3.{lock.python}.*",
        "created-by": _TOOL,
        "packages": [_row(lock.releases[name], folder) for name in sorted(lock.releases)],
        "tool": {_TOOL: _filled(own)},
    }
    Pylock.from_dict(document)
    return tomli_w.dumps(document)


def _row(release: Release, folder: Path) -> dict[str, Any]:
    file, direct = release.file, release.direct
    place = place_of(direct, folder) if direct else None
    facts = asdict(replace(release.build, shims=())) if release.build else {}
    build = {key.replace("_", "-"): value for key, value in facts.items()}
    own = {"place": place, "torch-build": release.torch_build, "build": _filled(build)}
    row: dict[str, Any] = {"name": release.name}
    if file:
        url = urls.split_credentials(file.url)[0]
        is_public = urls.is_public(url, file.filename, (release.name, release.version))
        address = {"url": url} if is_public else {"path": file.filename}
        if direct and (own_url := _address(direct)):
            address = {"url": own_url}
        elif place and not place.startswith("sha256:"):
            address = {"path": place}
        pin = _filled({"name": file.filename, **address, "size": file.size})
        pin["hashes"] = {"sha256": file.sha256}
        row |= {"version": release.version}
        row |= {"wheels": [pin]} if file.is_wheel else {"sdist": pin}
    elif direct and release.commit:
        url = repository_of(_address(direct) or urls.shown(direct.location))[0].removeprefix("git+")
        row["vcs"] = {"type": "git", "url": url, "commit-id": release.commit}
    elif direct:
        row["directory"] = {"path": place, "editable": direct.editable}
    return row | ({"tool": {_TOOL: _filled(own)}} if any(own.values()) else {})


def repository_of(location: str) -> tuple[str, str]:
    """`git+URL@REV#FRAGMENT`, as its URL and its fragment with the `#`."""
    url, mark, fragment = location.partition("#")
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host}{slash}{path.partition('@')[0]}", mark + fragment


def _filled(row: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in row.items() if value}


def read_lock(path: Path) -> PackagesLock:
    document = read_toml(path, what="lock file", hint=_HINT)
    own = document.table("tool").table(_TOOL)
    own.check_version("format", FORMAT)
    releases = [_release(row) for row in document.tables("packages")]
    return PackagesLock(
        own.text("inputs", fields.DIGEST),
        own.text("platform", one_of(*PLATFORMS)),
        int(own.text("python", Form(r"3\.[0-9]{1,2}", "such as 3.12"))[2:]),
        {release.name: release for release in releases},
        own.texts("requirement"),
        own.texts("extra"),
        own.texts("gpu-extra"),
        bool(own.data.get("compat")),
        own.optional_text("python-version"),
    )


def _release(row: Table) -> Release:
    own = row.table("tool").table(_TOOL)
    place = own.optional_text("place")
    release = Release(
        row.text("name", _PROJECT),
        "",
        direct=Direct(place) if place else None,
        torch_build=own.optional_text("torch-build", _BUILD),
        commit=row.table("vcs").optional_text("commit-id", Form("[0-9a-f]{40,64}", "a commit")),
    )
    if place and (row.has("vcs") or row.has("directory")):
        return release
    pin = next(iter(row.tables("wheels")), row.table("sdist"))
    file = PackageFile(
        pin.text("name", _FILENAME),
        sha256=pin.table("hashes").text("sha256", fields.DIGEST),
        size=pin.count("size") if pin.has("size") else None,
        public_url=None if place else pin.optional_text("url"),
    )
    build = _build(own.table("build")) if own.has("build") else None
    return replace(release, version=row.text("version", _VERSION), file=file, build=build)


def _build(row: Table) -> GpuBuild:
    def archs(key: str) -> tuple[str, ...]:
        return row.texts(key, Form(r"[0-9]{1,2}\.[0-9][af]?", "such as 8.0"))

    return GpuBuild(
        row.text("device", one_of("cuda", "rocm", "cpu")),  # type: ignore[arg-type]
        row.texts("cudas", Form(r"[0-9]{1,2}(\.[0-9]{1,2})?", "such as 12.6")),
        row.count("cudnn") if row.has("cudnn") else None,
        archs("cubins"),
        archs("ptx"),
        row.texts("links"),
        bool(row.data.get("extends-torch")),
        row.optional_text("torch", Form(r"(>=|<)[0-9]+\.[0-9]+|==[0-9]+\.[0-9]+\.\*", "a bound"))
        or "",
        bool(row.data.get("same-minor")),
    )


def with_projects_places(
    releases: Mapping[str, Release], directs: Sequence[Direct], folder: Path
) -> dict[str, Release]:
    """Only the project's files say where a folder or a repository is, and never the lock."""
    places = {place_of(direct, folder): direct for direct in directs}
    return {
        name: replace(release, direct=places[release.direct.location])
        if release.direct
        else release
        for name, release in releases.items()
        if not release.direct or release.direct.location in places
    }
