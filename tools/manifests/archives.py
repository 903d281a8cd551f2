"""Pinning the components that are conda packages, or NVIDIA's archives."""

import functools
import json
import posixpath
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs
from rattler import RepoDataRecord

from gpu_env.catalog import fields
from gpu_env.catalog.describe import library_names
from gpu_env.fetch.spool import Spool
from gpu_env.model.manifest import Candidate, Manifest
from gpu_env.model.plan import Plan, Wheel
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Sources
from gpu_env.model.table import Table
from gpu_env.operations.download import download
from gpu_env.prefix.placements import place
from gpu_env.store.archive import BadArchive
from gpu_env.store.integrity import find_faults
from gpu_env.store.tars import read_tars, tar_members
from tools.manifests import compat
from tools.manifests.conda import CHANNEL, Channel, NotOnChannel
from tools.manifests.recipes import Archives

_MOST_BYTES = 10**10
Note = Callable[[str], None]
_channel = functools.cache(Channel)


def pin_archives(recipe: Archives, old: Manifest | None, note: Note) -> Iterator[Candidate]:
    """A candidate for each platform. Only the first platform must have the packages."""
    for platform in recipe.platforms:
        held = {
            wheel.filename
            for candidate in (old.candidates if old else ())
            if candidate.wheel.component == recipe.component and platform in candidate.platforms
            for wheel in candidate.wheels
            if wheel.packaging == "conda"
        }
        try:
            records = _channel().choose(recipe, platform, held) if recipe.conda else []
        except NotOnChannel as error:
            if platform == recipe.platforms[0]:
                raise
            note(f"{recipe.component} is left out on {platform}: {str(error).splitlines()[0]}")
            continue
        packages = [_pin(recipe, _row(record)) for record in records]
        published = [_pin(recipe, row) for row in recipe.nvidia]
        first, *others = published + _look_inside(packages, platform, note)
        yield Candidate(first, (platform,), tuple(recipe.requires), companions=tuple(others))


def _pin(recipe: Archives, row: dict[str, object]) -> Wheel:
    table = Table(row, f"the recipe of {recipe.component}", "mend recipes.toml")
    return fields.read_archive(table, recipe.component)


def _row(record: RepoDataRecord) -> dict[str, object]:
    floor = re.search(r"(?m)^__glibc >=([0-9]+\.[0-9]+)", "\n".join(record.depends))
    return {
        "filename": record.file_name,
        "channel": f"{CHANNEL}/{record.subdir}",
        "sha256": record.sha256 and record.sha256.hex(),
        "size": record.size,
        "glibc": floor and floor[1],
    }


def cached(packages: list[Wheel], platform: str) -> list[Path]:
    """A tar has no directory, so each package is downloaded, once, into the user's cache."""
    cache = platformdirs.user_cache_path("gpu-env") / "manifests" / platform
    download(Plan("", "cuda", None, platform, tuple(packages)), cache, Sources(), Reporter())
    return [cache / package.filename for package in packages]


def _look_inside(packages: list[Wheel], platform: str, note: Note) -> list[Wheel]:
    files = zip(packages, cached(packages, platform), strict=True)
    return [_describe(package, path, note) for package, path in files]


@functools.cache  # Many kinds share a package.
def _describe(package: Wheel, path: Path, note: Note) -> Wheel:
    sizes: dict[str, int] = {}
    branches: tuple[str, ...] = ()
    with path.open("rb") as file:
        try:
            for member, chunks in tar_members(file, package.filename, _MOST_BYTES):
                sizes[member.name] = (
                    sizes.get(member.linkname, 0) if member.islnk() else member.size
                )
                if member.name == "info/paths.json":
                    _report_placeholders(package, b"".join(chunks), note)
                elif member.isfile() and compat.is_driver(package, member.name):
                    branches = compat.served_branches(package, b"".join(chunks))
        except BadArchive as error:
            raise ValueError(f"cannot pin {package.filename}: {error}") from error
    placed = filter(None, (place(package, member) for member in sizes))
    libraries = library_names(path for path in placed if posixpath.dirname(path) == "lib")
    package = replace(package, driver_branches=branches, unpacked_size=sum(sizes.values()))
    return replace(package, libraries=libraries, listing=_listing_digest(package, path))


def _listing_digest(package: Wheel, path: Path) -> str:
    """The digest of its listing in a store, once each file is seen to match that."""
    with TemporaryDirectory() as folder, Spool.whole(package, path, threading.Event()) as spool:
        contents = read_tars(spool, Path(folder))
        faults = find_faults(Path(folder), contents.files, deep=True)
    if changed := [member for member, fault in faults.items() if fault != "mode"]:
        raise ValueError(f"cannot pin {package.filename}: it misstates the hash of {changed[0]}")
    return contents.digest()


def _report_placeholders(package: Wheel, listing: bytes, note: Note) -> None:
    """conda would write the prefix into these files. We leave every file as it was published."""
    rows = json.loads(listing)["paths"]
    paths = [place(package, row["_path"]) for row in rows if row.get("prefix_placeholder")]
    if kept := list(filter(None, paths)):
        note(f"{package.filename} keeps conda's prefix placeholder in {', '.join(kept)}")
