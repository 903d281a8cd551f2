"""pixi.toml, and [tool.pixi]. Its environments are chosen as extras are."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from gpu_env.model.errors import InputError
from gpu_env.model.project import Declared, Direct, GpuExtra, ProjectIndex
from gpu_env.model.table import Table
from gpu_env.model.wording import listed
from gpu_env.programs.declared import conda, entries
from gpu_env.programs.declared.conda_specs import Spec, spec_of
from gpu_env.programs.declared.draft import Draft
from gpu_env.programs.declared.entries import Entry
from gpu_env.programs.declared.extras import NVIDIA, choose_for_gpu
from gpu_env.programs.declared.releases import cuda_in

_PLATFORMS = ("linux-64", "linux-aarch64")
_OPTIONS = {"index-strategy": "index-strategy", "prerelease-mode": "prerelease"}
_ALL_OR_SOME = ("no-build-isolation", "no-build", "no-binary")


def is_pixis(table: Table) -> bool:
    return table.has("workspace") or table.table("project").has("channels")


def read_pixi(manifest: Table, file: Path, draft: Draft) -> tuple[list[Entry], Sequence[str]]:
    """Returns the chosen environment's packages from PyPI, and its features."""
    environment = _Environment(manifest, _choose(manifest, file, draft))
    conda.add_specs(environment.specs(), environment.channels(), file, draft, environment.cuda())
    for table in (environment.workspace, *environment.features):
        _read_options(table.table("pypi-options"), file, draft)
    found: dict[str, Entry] = {}
    for table in environment.tables("pypi-dependencies"):
        found |= {canonicalize_name(name): _entry(table, name, file) for name in table.data}
    return list(found.values()), environment.feature_names


class _Environment:
    def __init__(self, manifest: Table, name: str) -> None:
        self.workspace = manifest.table("workspace" if manifest.has("workspace") else "project")
        environments, has_default = manifest.table("environments"), True
        if isinstance(environments.data.get(name), dict):
            self.feature_names = environments.table(name).texts("features")
            has_default = not entries.flag_in(environments.table(name), "no-default-feature")
        else:
            self.feature_names = environments.texts(name)
        self.features = [manifest] if has_default else []
        self.features += [manifest.table("feature").table(name) for name in self.feature_names]
        self._platform = self._choose_platform()

    def _choose_platform(self) -> dict[str, str]:
        """The first for Linux on x86-64, else on Arm. Features may limit the choice."""
        rows = []
        for row in self.workspace.get("platforms", list) if self.workspace.has("platforms") else ():
            row = (
                {k: str(v) for k, v in row.items()} if isinstance(row, dict) else {"name": str(row)}
            )
            rows.append({"platform": row.get("name", ""), "name": row.get("platform", ""), **row})
        for feature in self.features:
            if names := feature.texts("platforms"):
                rows = [row for row in rows if row["name"] in names or row["platform"] in names]
        on_linux = (row for platform in _PLATFORMS for row in rows if row["platform"] == platform)
        return next(on_linux, {"name": _PLATFORMS[0], "platform": _PLATFORMS[0]})

    def tables(self, key: str) -> Iterator[Table]:
        """The more specific come later."""
        targets = dict.fromkeys(
            ["unix", "linux", self._platform["platform"], self._platform["name"]]
        )
        for feature in self.features:
            yield feature.table(key)
            yield from (feature.table("target").table(target).table(key) for target in targets)

    def specs(self) -> list[Spec]:
        return [_spec(table, name) for table in self.tables("dependencies") for name in table.data]

    def channels(self) -> list[str]:
        tables = [table for table in (self.workspace, *self.features) if table.has("channels")]
        rows = (row for table in tables for row in table.get("channels", list))
        return [str(row.get("channel") if isinstance(row, dict) else row) for row in rows]

    def cuda(self) -> str | None:
        named = (feature.table("system-requirements").data.get("cuda") for feature in self.features)
        found = [str(cuda) for cuda in (self._platform.get("cuda"), *named) if cuda]
        return found[-1] if found else None


def _choose(manifest: Table, file: Path, draft: Draft) -> str:
    names: dict[str, str] = {canonicalize_name(n): n for n in manifest.table("environments").data}
    names.setdefault("default", "default")
    draft.offered += names
    taken = [name for name in draft.asked if name in names]
    if len(taken) > 1:
        raise InputError(
            f"cannot take {listed(taken)} together",
            cause=f"each is an environment of its own in {file}",
            hint="name one of them with --extra",
        )
    if not draft.asked:
        offers = {}
        for name, key in names.items():
            environment = _Environment(manifest, key)
            cuda = conda.cuda_of(environment.specs(), environment.channels())
            if cuda or environment.cuda() or NVIDIA.fullmatch(name):
                offers[name] = GpuExtra(name, cuda or cuda_in(name) or environment.cuda())
        plain = [offer for offer in offers.values() if NVIDIA.fullmatch(offer.name)]
        if offers and "default" not in offers:
            taken = choose_for_gpu(plain or list(offers.values()), "environment", file, draft)
    draft.extras += taken
    return names[taken[0]] if taken else "default"


def _spec(table: Table, name: str) -> Spec:
    if isinstance(table.data[name], dict):
        row = table.table(name)
        channel = f"{row.text('channel')}::" if row.has("channel") else ""
        version, build = row.optional_text("version") or "*", row.optional_text("build") or ""
        text = f"{channel}{name} {version.replace(' ', '')} {build}"
    else:
        text = f"{name} {table.text(name)}"
    try:
        return spec_of(text.strip().removesuffix(" *"))
    except ValueError:
        raise table.error(name, "is not a package for conda") from None


def _entry(table: Table, name: str, file: Path) -> Entry:
    if not isinstance(table.data[name], dict):
        requirement = entries.requirement_in(table, name, name)
        requirement.specifier = entries.versions_in(table, name)
        return Declared(requirement, file)
    row = table.table(name)
    extras, marker = row.texts("extras"), entries.marker_in(row, "env-markers")
    if location := entries.place_in(row, file.parent):
        return Direct(location, name, extras, marker, entries.flag_in(row, "editable"), file)
    requirement = entries.requirement_in(table, name, f"{name}[{','.join(extras)}]")
    requirement.specifier, requirement.marker = entries.versions_in(row, "version"), marker
    return Declared(requirement, file, row.optional_text("index") or "")


def _read_options(options: Table, file: Path, draft: Draft) -> None:
    if options.has("index-url"):
        draft.add_index(ProjectIndex(options.text("index-url"), "default", file))
    for url in options.texts("extra-index-urls"):
        draft.add_index(ProjectIndex(url, "first", file))
    for row in options.tables("find-links"):
        if place := entries.place_in(row, file.parent):
            draft.add_index(ProjectIndex(place, "links", file))
    for key, name in _OPTIONS.items():
        if options.has(key):
            draft.add_option(name, options.text(key))
    for key in filter(options.has, _ALL_OR_SOME):
        if isinstance(options.data[key], bool):
            draft.add_option(key, options.data[key])
        else:
            draft.add_option(f"{key}-package", list(options.texts(key)))
    if options.has("dependency-overrides"):
        overrides = options.table("dependency-overrides")
        found = (_entry(overrides, name, file) for name in overrides.data)
        draft.overrides += [entry.requirement for entry in found if isinstance(entry, Declared)]
