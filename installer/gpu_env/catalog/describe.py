"""Pinning a wheel by its name, its directory and its `RECORD`."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Iterable
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement

from gpu_env.catalog import fields, payload, wheel_names
from gpu_env.model.errors import InputError
from gpu_env.model.manifest import Candidate
from gpu_env.model.plan import Wheel
from gpu_env.model.wording import size as size_text
from gpu_env.vendors.nvidia.components import component_of, usual_name

_MAX_METADATA_BYTES = 16_000_000
_LIBRARY = re.compile(r"lib.+\.so(\.[0-9]+)*|.+\.dll")
_UNREADABLE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def describe_file(path: Path, component: str | None = None) -> Candidate:
    """Without a component, the wheel's name gives it."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError("it is not a regular file")
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            size = file.tell()
            with zipfile.ZipFile(file) as archive:
                return describe_archive(archive, path.name, sha256, size, component)
    except (OSError, *_UNREADABLE) as error:
        raise InputError(
            f"cannot pin the wheel {path}",
            cause=getattr(error, "strerror", None) or str(error),
            hint="give a whole wheel, under the name that it was built with",
        ) from error


def describe_archive(
    archive: zipfile.ZipFile, filename: str, sha256: str, size: int, component: str | None = None
) -> Candidate:
    """Reads only the directory and two small members. Raises ValueError for a faulty wheel."""
    named = wheel_names.parse(filename)
    if not named.platforms:
        raise ValueError("it is tagged for no platform that gpu-env knows")
    component = component or component_of(named.name)
    if not fields.NAME.matches(component):
        raise ValueError(f"its component must be {fields.NAME.description}")
    members = {i.filename: i.file_size for i in archive.infolist() if not i.is_dir()}
    record = payload.parse_record(_metadata(archive, "RECORD"))
    for path in sorted(filter(payload.is_payload, members.keys() | record.keys())):
        if path not in record or record[path].size != members.get(path):
            raise ValueError(f"its RECORD and its contents disagree about {path!r}")
    wheel = Wheel(
        component=component,
        name=named.name,
        version=named.version,
        filename=filename,
        sha256=sha256,
        size=size,
        payload=payload.payload_digest(record),
        unpacked_size=sum(members.values()),
        libraries=library_names(members),
        glibc=named.glibc,
    )
    needed = {name for r in requirements(archive) if _always(r) for name in _components(r)}
    return Candidate(wheel, named.platforms, requires=tuple(sorted(needed)))


def library_names(paths: Iterable[str]) -> tuple[str, ...]:
    names = {PurePosixPath(path).name for path in paths}
    return tuple(sorted(n for n in names if _LIBRARY.fullmatch(n) and fields.FILENAME.matches(n)))


def metadata(archive: zipfile.ZipFile) -> Message:
    return HeaderParser().parsestr(_metadata(archive, "METADATA"))


def requirements(archive: zipfile.ZipFile) -> list[Requirement]:
    return [Requirement(line) for line in metadata(archive).get_all("Requires-Dist", [])]


def _components(requirement: Requirement) -> list[str]:
    """`cuda-toolkit[cublas,nvrtc]` holds no files, and stands for its extras."""
    name = component_of(requirement.name)
    return list(map(usual_name, requirement.extras)) if name == "cuda-toolkit" else [name]


def _always(requirement: Requirement) -> bool:
    return "extra" not in str(requirement.marker)


def _metadata(archive: zipfile.ZipFile, name: str) -> str:
    pattern = re.compile(rf"[^/]+\.dist-info/{name}")
    found = [info for info in archive.infolist() if pattern.fullmatch(info.filename)]
    if len(found) != 1:
        raise ValueError(f"it has {len(found)} {name} files, and a wheel has one")
    if found[0].file_size > _MAX_METADATA_BYTES:
        raise ValueError(f"its {name} is larger than {size_text(_MAX_METADATA_BYTES)}, the limit")
    with archive.open(found[0]) as member:
        return member.read(_MAX_METADATA_BYTES).decode("utf-8", errors="replace")
