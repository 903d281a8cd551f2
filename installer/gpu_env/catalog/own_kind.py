"""A site's own kind, made from wheels on disk."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from gpu_env.catalog import fields
from gpu_env.catalog.describe import describe_file
from gpu_env.catalog.kinds import load_catalog
from gpu_env.catalog.manifest_file import manifest_text, read_manifest
from gpu_env.model.errors import InputError
from gpu_env.model.manifest import Candidate, Catalog, Manifest
from gpu_env.model.versions import major, numbers
from gpu_env.system import files
from gpu_env.system.files import check_replaceable
from gpu_env.vendors.nvidia import drivers


def site_manifest(kind: str, cuda: str, paths: Sequence[Path], shipped: Catalog) -> Manifest:
    """What we know of this CUDA release, and of any of these wheels, carries over."""
    kind = kind.lower()
    for option, value, form in (("--kind", kind, fields.KIND), ("--cuda", cuda, fields.CUDA)):
        if not form.matches(value):
            raise InputError(
                f"cannot use {option} {value!r}",
                cause=f"it must be {form.description.replace(' in quotes', '')}",
                hint="for example: `--kind site-cu124 --cuda 12.4`",
            )
    found = list(dict.fromkeys(describe_file(file) for path in paths for file in _wheels(path)))
    _check_one_release(found)
    found.sort(key=lambda candidate: Version(candidate.wheel.version), reverse=True)
    components = tuple(sorted({candidate.wheel.component for candidate in found}))
    found.sort(key=lambda candidate: candidate.wheel.component)
    known = {c.wheel.sha256: c for manifest in shipped.values() for c in manifest.candidates}
    return Manifest(
        kind,
        "cuda",
        cuda,
        archs=_archs(cuda, shipped),
        min_driver=drivers.min_driver(cuda),
        default=components,
        candidates=tuple(_within(known.get(c.wheel.sha256, c), components) for c in found),
    )


def _wheels(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # macOS leaves a `._NAME.whl` beside each wheel that it copies.
    if wheels := sorted(path.glob("[!.]*.whl")):
        return wheels
    raise InputError(
        f"cannot make a manifest from {path}",
        cause="the folder holds no .whl file",
        hint="fill it with `gpu-env download` or `pip download`",
    )


def _check_one_release(found: Sequence[Candidate]) -> None:
    """A wheelhouse may serve several kinds, and its newest cuBLAS is then for another CUDA."""
    projects: dict[str, str] = {}
    for wheel in (candidate.wheel for candidate in found):
        if (other := projects.setdefault(wheel.component, wheel.name)) != wheel.name:
            raise InputError(
                "cannot make one kind from these wheels",
                cause=f"{other} and {wheel.name} are both {wheel.component}, for different CUDAs",
                hint="name only the wheels of one CUDA release",
            )


def _within(candidate: Candidate, components: Sequence[str]) -> Candidate:
    requires = tuple(name for name in candidate.requires if name in components)
    return replace(candidate, requires=requires)


def _archs(cuda: str, shipped: Catalog) -> tuple[str, ...]:
    """Those of our nearest release at or before this one, within its major."""
    earlier = {
        numbers(manifest.cuda): manifest.archs
        for manifest in shipped.values()
        if manifest.cuda and (major(cuda),) <= numbers(manifest.cuda) <= numbers(cuda)
    }
    return earlier[max(earlier)] if earlier else ()


def write_manifest(kind: str, cuda: str, wheels: Sequence[Path], output: Path) -> Manifest:
    check_replaceable(output, "manifest", read_manifest)
    manifest = site_manifest(kind, cuda, wheels, load_catalog())
    files.make_folders(output.parent)
    files.write_text(output, manifest_text(manifest))
    return manifest
