"""Some programs, what they lack, and the hosts on which they are to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation.activate import as_on_this_node, load_installed, load_of_sites
from gpu_env.catalog.kinds import load_catalog
from gpu_env.host.targets import describe
from gpu_env.model.environment import Environment
from gpu_env.model.host import Host
from gpu_env.model.manifest import Catalog
from gpu_env.model.plan import Plan
from gpu_env.model.program import Program
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Destination, Sources, Target
from gpu_env.model.requirements import Requirements
from gpu_env.operations.build import build
from gpu_env.operations.plan import check_options, naming_its_manifest
from gpu_env.operations.programs.ownership import name_for, project_environments
from gpu_env.prefix import registry
from gpu_env.prefix.cut_files import power_cut_damage
from gpu_env.prefix.pinned import site_has_pinned_bytes
from gpu_env.prefix.project_environment import synced_prefix
from gpu_env.prefix.workspace import hold_home
from gpu_env.programs.inspection import inspect_all
from gpu_env.programs.requirements import requirements_of
from gpu_env.resolver import verdict
from gpu_env.resolver.options import with_options
from gpu_env.resolver.ranking import best_installed
from gpu_env.resolver.smallest import empty_plan, resolve_or_add_compat
from gpu_env.system.native import places
from gpu_env.system.projects import LOCK, nearest_with
from gpu_env.system.threads import Pool
from gpu_env.toolchain.planning import plan_with_toolchain


@dataclass(frozen=True)
class Workload:
    programs: Sequence[Program]
    lacking: Requirements
    """What the programs lack."""
    requirements: Requirements
    """That, and what the options ask for."""
    choice: Choice
    catalog: Catalog
    hosts: Sequence[Host]

    @classmethod
    def of(cls, paths: Sequence[str | Path], choice: Choice, target: Target) -> "Workload":
        with Pool(1) as pool:
            described = pool.submit(describe, target)
            programs = inspect_all([*paths, *choice.binaries], linked=False)
        catalog, hosts = load_catalog(choice.manifests), described.result()
        check_options(choice, hosts)
        lacking = requirements_of(programs)
        requirements = with_options(catalog, choice, lacking)
        return cls(programs, lacking, requirements, choice, catalog, hosts)

    @property
    def lacks_nothing(self) -> bool:
        return empty_plan(self.requirements, self.hosts) is not None

    def smallest_plan(self) -> Plan:
        def resolve(choice: Choice) -> Plan:
            return resolve_or_add_compat(self.catalog, self.hosts, choice, self.lacking)

        if empty := empty_plan(self.requirements, self.hosts):
            return empty
        plan = plan_with_toolchain(resolve, self.catalog, self.hosts, self.choice)
        return naming_its_manifest(plan, self.choice)

    def shortfall(self, plan: Plan) -> str | None:
        """The first reason why a plan does not serve."""
        return next(iter(verdict.unmet(plan, self.requirements, self.hosts)), None)

    def cautions(self, plan: Plan) -> tuple[str, ...]:
        return verdict.cautions(plan, self.requirements, self.hosts)

    def serving_environment(self, exactly: Plan | None = None) -> Environment | None:
        """The project's; else the best of the user's own; else the best of the sites'.

        Never another project's, whose next `sync` may replace it under a running job.
        """
        project = nearest_with(LOCK)
        synced = synced_prefix(registry.home(), project) if project else None
        preferred = synced[0] if synced and synced[1] else None
        barred = {name for prefix, name in project_environments().items() if prefix != preferred}
        installed = [
            environment
            for environment in load_installed(Reporter())
            if environment.name not in barred
        ]
        own = self._best(self._as_named(installed, exactly, preferred), exactly, preferred)
        if own:
            return own
        of_sites = self._as_named(load_of_sites(Reporter()), exactly, preferred)
        found = self._best(of_sites, exactly, preferred)
        return found if found and (not exactly or site_has_pinned_bytes(found)) else None

    def install(
        self, plan: Plan, title: str, sources: Sources, where: Destination, reporter: Reporter
    ) -> Environment:
        """Never as the default. Unless `where` names it, it is named after `title`."""
        folders = (Path(site_dir) for program in self.programs for site_dir in program.site_dirs)
        sources = replace(sources, programs=(*sources.programs, *folders))
        with hold_home(reporter):
            if not (where.name or where.prefix):
                # A task that started with this one may have installed it meanwhile.
                if found := self.serving_environment(exactly=plan):
                    return found
                where = replace(where, name=name_for(title, plan.kind))
            where = replace(where, as_default=False)
            environment, _ = build(plan, where, sources, reporter, add=True)
        reporter.note(f"installed {environment.name} in {environment.prefix}")
        return environment

    def _as_named(
        self, among: Sequence[Environment], exactly: Plan | None, preferred: str | None
    ) -> list[Environment]:
        """Without those that another manifest made, where the user names a kind or a manifest."""

        def has_its_kinds_pins(plan: Plan) -> bool:
            is_named = self.choice.manifests or self.choice.kind == plan.kind
            if not (is_named and plan.kind in list(self.catalog)):
                return True
            offered = self.catalog[plan.kind].candidates
            pins = {(w.sha256, w.payload) for candidate in offered for w in candidate.wheels}
            return pins.issuperset((w.sha256, w.payload) for w in plan.wheels)

        return [
            environment
            for environment in among
            if exactly
            or str(environment.prefix) == preferred
            or has_its_kinds_pins(environment.plan)
        ]

    def _best(
        self, among: Sequence[Environment], exactly: Plan | None, preferred: str | None
    ) -> Environment | None:
        able = {
            str(environment.prefix): environment
            for environment in among
            if not exactly or set(exactly.wheels) == set(environment.plan.wheels)
            if not self.shortfall(environment.plan)
            if not power_cut_damage(places.contents(str(environment.prefix)))
        }
        plans = {prefix: as_on_this_node(able[prefix], Reporter()).plan for prefix in able}
        projects = {prefix: plans[prefix] for prefix in plans if prefix == preferred}
        for group in (projects, plans):
            if prefix := best_installed(group, self.requirements, self.hosts):
                return able[prefix]
        return None
