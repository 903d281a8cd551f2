"""Choosing conda-forge's packages for a recipe."""

import asyncio
from collections.abc import Collection, Sequence
from itertools import chain

from rattler import (
    BuildString,
    Gateway,
    GenericVirtualPackage,
    MatchSpec,
    PackageName,
    RepoDataRecord,
    Version,
)
from rattler import solve as solve_specs
from rattler.exceptions import SolverError

from gpu_env.fetch.conda_config import load_conda_config
from tools.manifests.recipes import Archives

CHANNEL = "conda-forge"
SUBDIRS = {"linux-x86_64": "linux-64", "linux-aarch64": "linux-aarch64"}
_OLDEST_KERNEL = "4.18"  # That of RHEL 8, whose glibc is 2.28.


class NotOnChannel(ValueError):
    pass


class Channel:
    def __init__(self) -> None:
        self._gateway = Gateway()
        self._address = load_conda_config().addresses(CHANNEL)[0]

    def choose(
        self, recipe: Archives, platform: str, held: Collection[str]
    ) -> list[RepoDataRecord]:
        """The named packages, then those that they need. Files in `held` stay while they serve."""
        subdir = SUBDIRS[platform]
        specs = [MatchSpec(spec.format(subdir=subdir)) for spec in recipe.conda]
        if recipe.solve:
            records = self._solve(specs, subdir, recipe.glibc, held)
        else:
            records = [self._newest(spec, subdir, held) for spec in specs]
        records = [record for record in records if record.name.normalized not in recipe.without]
        named = [record for spec in specs for record in records if spec.matches(record)]
        others = sorted((r for r in records if r not in named), key=lambda r: r.file_name)
        return named + others

    def _query(self, specs: Sequence[MatchSpec | str], subdir: str) -> list[RepoDataRecord]:
        query = self._gateway.query([self._address], [subdir, "noarch"], specs, recursive=False)  # type: ignore[list-item]
        return list(chain.from_iterable(asyncio.run(query)))

    def _newest(self, spec: MatchSpec, subdir: str, held: Collection[str]) -> RepoDataRecord:
        if not (records := self._query([spec], subdir)):
            raise NotOnChannel(f"{CHANNEL} has no {spec} for {subdir}")
        return max(
            records,
            key=lambda r: (
                r.file_name in held,
                r.version,
                r.build_number,
                r.file_name.endswith(".conda"),
            ),
        )

    def _solve(
        self, specs: Sequence[MatchSpec], subdir: str, glibc: str, held: Collection[str]
    ) -> list[RepoDataRecord]:
        names = sorted({filename.rsplit("-", 2)[0] for filename in held})
        machine = {"__glibc": glibc, "__linux": _OLDEST_KERNEL, "__unix": "0"}
        solving = solve_specs(
            [self._address],
            specs,
            gateway=self._gateway,
            platforms=[subdir, "noarch"],  # type: ignore[list-item]
            locked_packages=[r for r in self._query(names, subdir) if r.file_name in held],
            virtual_packages=[
                GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
                for name, version in machine.items()
            ],
        )
        try:
            return asyncio.run(solving)
        except SolverError as error:
            raise NotOnChannel(f"{CHANNEL} has no solution for {subdir}: {error}") from error
