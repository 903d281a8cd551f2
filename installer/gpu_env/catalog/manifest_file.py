"""The manifest format: one TOML file per kind."""

from pathlib import Path
from typing import Any

import tomli_w

from gpu_env.catalog import fields
from gpu_env.model.host import PLATFORMS
from gpu_env.model.manifest import Candidate, Manifest
from gpu_env.model.table import Table, one_of
from gpu_env.system.documents import read_toml

FORMAT = 2
_SYSTEMS = ("linux", "windows")
_HINT = "mend it, or write it again with `gpu-env manifest`"


def read_manifest(path: Path) -> Manifest:
    table = read_toml(path, what="manifest", hint=_HINT)
    table.check_version("format", FORMAT)
    table.refuse_misspelt(*fields.IDENTITY_KEYS, "default", "min-driver", "wheels")
    kind, family, cuda = fields.read_identity(table)
    floors = table.table("min-driver")
    floors.refuse_misspelt(*_SYSTEMS)
    rows = fields.wheel_rows(table, family)
    candidates = tuple(map(_read_candidate, rows))
    components = tuple(dict.fromkeys(candidate.wheel.component for candidate in candidates))
    default = table.distinct_texts("default", fields.NAME)
    _check_provided(table, "default", default, components)
    owners: dict[str, str] = {}
    for row, candidate in zip(rows, candidates, strict=True):
        _check_provided(row, "requires", candidate.requires, components)
        wheel = candidate.wheel
        if not wheel.is_wheel:
            continue  # Two components may share a conda package.
        if (owner := owners.setdefault(wheel.name, wheel.component)) != wheel.component:
            raise row.error("component", f"must be {owner}, as for the other {wheel.name} wheels")
    return Manifest(
        kind,
        family,
        cuda,
        archs=table.distinct_texts("archs", fields.ARCH),
        min_driver={
            name: floors.text(name, fields.DRIVER) for name in _SYSTEMS if floors.has(name)
        },
        default=default or components,
        candidates=candidates,
    )


def _read_candidate(row: Table) -> Candidate:
    limits = ("requires", "only-archs", "min-driver")
    if archives := row.tables("archives"):
        row.refuse_misspelt("component", "platforms", "archives", *limits)
        row.require("platforms")
        component = row.text("component", fields.NAME)
        wheel, *companions = (fields.read_archive(archive, component) for archive in archives)
        platforms = row.distinct_texts("platforms", one_of(*PLATFORMS))
    else:
        row.refuse_misspelt(*fields.WHEEL_KEYS, "sha256", "size", *limits)
        sha256, companions = row.text("sha256", fields.DIGEST), []
        wheel, platforms = fields.read_wheel(row, sha256, row.count("size"))
    return Candidate(
        wheel,
        platforms,
        requires=row.distinct_texts("requires", fields.NAME),
        only_archs=row.distinct_texts("only-archs", fields.ARCH),
        min_driver=row.optional_text("min-driver", fields.DRIVER),
        companions=tuple(companions),
    )


def _check_provided(
    table: Table, key: str, names: tuple[str, ...], components: tuple[str, ...]
) -> None:
    for name in names:
        if name not in components:
            raise table.error(key, f"names {name}, which no wheel here provides")


def _pin_fields(candidate: Candidate) -> dict[str, Any]:
    wheel = candidate.wheel
    if wheel.is_wheel:
        hashes = {"sha256": wheel.sha256, "blake2b": wheel.blake2b}
        return {**fields.wheel_fields(wheel), **hashes, "size": wheel.size}
    archives = [fields.archive_fields(archive) for archive in candidate.wheels]
    return {"component": wheel.component, "platforms": candidate.platforms, "archives": archives}


def manifest_text(manifest: Manifest) -> str:
    wheels = [
        {
            **_pin_fields(candidate),
            "requires": candidate.requires,
            "only-archs": candidate.only_archs,
            "min-driver": candidate.min_driver,
        }
        for candidate in manifest.candidates
    ]
    document = {
        "format": FORMAT,
        "kind": manifest.kind,
        "family": manifest.family,
        "cuda": manifest.cuda,
        "archs": manifest.archs,
        "default": manifest.default,
        "min-driver": manifest.min_driver,
        "wheels": [fields.without_empty(wheel) for wheel in wheels],
    }
    return tomli_w.dumps(fields.without_empty(document))
