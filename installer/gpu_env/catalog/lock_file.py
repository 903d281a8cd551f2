"""The lock format: PEP 751, with the rest of a plan under `[tool.gpu-env]`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import tomli_w
from packaging.markers import Marker
from packaging.pylock import Package, PackageWheel, Pylock
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpu_env.catalog import fields
from gpu_env.model.host import PLATFORMS
from gpu_env.model.plan import NO_KIND, Plan, Support, Wheel
from gpu_env.model.table import Form, Table, one_of
from gpu_env.system.documents import read_toml

FORMAT = 2
_TOOL = "gpu-env"
_HINT = "restore the file, or write it again with `gpu-env lock`"
_LOCK_VERSION = Form(r"1(\.[0-9]+)*", '"1.0", or another 1.x')
MARKERS = {
    "linux-x86_64": "sys_platform == 'linux' and platform_machine == 'x86_64'",
    "linux-aarch64": "sys_platform == 'linux' and platform_machine == 'aarch64'",
    "windows-x86_64": "sys_platform == 'win32' and platform_machine == 'AMD64'",
}


def lock_text(plan: Plan, urls: Mapping[Wheel, str]) -> str:
    """pip and uv look beside the lock for a wheel with no URL. They never see the archives."""
    wheels = [wheel for wheel in plan.wheels if wheel.is_wheel]
    own = {
        "format": FORMAT,
        "kind": plan.kind,
        "family": plan.family,
        "cuda": plan.cuda,
        "platform": plan.platform,
        "min-driver": plan.support.min_driver,
        "glibc": plan.support.glibc,
        "archs": plan.support.archs,
        "aliases": dict(sorted(plan.aliases.items())),
        "wheels": [fields.wheel_fields(wheel) for wheel in wheels],
        "archives": [{"component": a.component, **fields.archive_fields(a)} for a in plan.archives],
    }
    lock = Pylock(
        lock_version=Version("1.0"),
        environments=[Marker(MARKERS[plan.platform])] if plan.wheels else None,
        created_by=_TOOL,
        packages=[_package(w, urls.get(w)) for w in sorted(wheels, key=lambda w: w.name)],
        tool={_TOOL: fields.without_empty(own)},
    )
    lock.validate()
    return tomli_w.dumps(lock.to_dict())


def _package(wheel: Wheel, url: str | None) -> Package:
    file = PackageWheel(
        name=wheel.filename,
        url=url,
        path=None if url else wheel.filename,
        size=wheel.size,
        hashes={"sha256": wheel.sha256},
    )
    return Package(
        name=canonicalize_name(wheel.name), version=Version(wheel.version), wheels=[file]
    )


def read_addresses(path: Path) -> dict[Wheel, str]:
    """Each wheel's URL or path."""
    wheels = {wheel.filename: wheel for wheel in read_lock(path).wheels}
    packages = read_toml(path, what="lock file", hint=_HINT).tables("packages")
    return {
        wheels[file.text("name")]: file.optional_text("url") or file.text("path")
        for package in packages
        for file in package.tables("wheels")
    }


def read_lock(path: Path) -> Plan:
    """Needs no manifest, and ignores the URLs: wheels come from the reader's own sources."""
    document = read_toml(path, what="lock file", hint=_HINT)
    document.text("lock-version", _LOCK_VERSION)
    if _TOOL not in document.table("tool").data:
        foreign = replace(document, hint="give a file that `gpu-env lock` wrote")
        raise foreign.error(f"tool.{_TOOL}", "is missing")
    own = document.table("tool").table(_TOOL)
    own.check_version("format", FORMAT)
    own.refuse_misspelt(
        *fields.IDENTITY_KEYS, "platform", "min-driver", "glibc", "aliases", "wheels", "archives"
    )
    if own.text("kind") == NO_KIND and not (own.has("cuda") or document.tables("packages")):
        return Plan(NO_KIND, "cuda", None, own.text("platform", one_of(*PLATFORMS)), ())
    kind, family, cuda = fields.read_identity(own)
    archives = tuple(
        fields.read_archive(row, row.text("component", fields.NAME))
        for row in own.tables("archives")
    )
    rows = own.tables("wheels") if archives else fields.wheel_rows(own, family)
    platform = own.text("platform", one_of(*PLATFORMS) if rows or archives else fields.NAME)
    support = Support(
        min_driver=own.optional_text("min-driver", fields.DRIVER),
        archs=own.distinct_texts("archs", fields.ARCH),
        glibc=own.optional_text("glibc", fields.GLIBC),
    )
    wheels = _read_wheels(document, rows, platform) + archives
    return Plan(kind, family, cuda, platform, wheels, support, _read_aliases(own))


def _read_wheels(document: Table, rows: list[Table], platform: str) -> tuple[Wheel, ...]:
    files = {
        file.text("name", fields.FILENAME): file
        for package in document.tables("packages")
        for file in package.tables("wheels")
    }
    wheels: dict[str, Wheel] = {}
    for row in rows:
        row.refuse_misspelt(*fields.WHEEL_KEYS)
        file = files.pop(row.text("filename", fields.FILENAME), None)
        if file is None:
            raise row.error("filename", "names a wheel that is not under `packages`")
        sha256 = file.table("hashes").text("sha256", fields.DIGEST)
        wheel, platforms = fields.read_wheel(row, sha256, file.count("size"))
        if platform not in platforms:
            raise row.error("filename", f"names a wheel that is not for {platform}")
        if wheel.component in wheels:
            raise row.error("component", f"repeats {wheel.component}")
        wheels[wheel.component] = wheel
    if files:
        raise document.error("packages", f"holds {min(files)}, which `tool.{_TOOL}.wheels` lacks")
    return tuple(wheels.values())


def _read_aliases(own: Table) -> dict[str, str]:
    for alias in own.table("aliases").data:
        if not fields.FILENAME.matches(alias):
            raise own.error("aliases", f"holds {alias[:80]!r}, which is not a plain file name")
    return own.texts_by_key("aliases", fields.FILENAME)
