"""Resolve, fetch, wire, smoke."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.model.environment import Environment
from gpu_env.model.finding import Finding
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Choice, Destination, Sources, Target
from gpu_env.model.steps import lead, ours
from gpu_env.operations.adding import plan_addition
from gpu_env.operations.build import build
from gpu_env.operations.plan import choose_plan
from gpu_env.prefix import registry
from gpu_env.prefix.names import env_option
from gpu_env.prefix.workspace import hold_home


@dataclass(frozen=True)
class Installation:
    environment: Environment
    downloaded_bytes: int
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]


def install(
    choice: Choice,
    target: Target,
    sources: Sources,
    where: Destination,
    reporter: Reporter,
    *,
    lock: Path | None = None,
    prove: bool = True,
) -> Installation:
    addition = None if lock else plan_addition(choice, target, sources, where, reporter)
    plan, where = addition or (choose_plan(choice, target, lock, reporter, sources), where)
    sources = replace(sources, programs=choice.binaries)
    environment, downloaded = build(plan, where, sources, reporter, add=not lock)
    if os.path.isdir(registry.publications_folder()):
        from gpu_env.activation.modules.following import follow  # Slow to import.

        with hold_home(reporter, sweep=False):
            follow(reporter)
    findings = run_checks(environment, target, reporter) if prove else []
    return Installation(environment, downloaded, tuple(findings), plan.warnings)


def run_checks(environment: Environment, target: Target, reporter: Reporter) -> list[Finding]:
    from gpu_env.checks.smoke import smoke

    if target != Target() and (reason := _cannot_run_here(environment)):
        fix = lead("on the target,", ours("smoke", *env_option(environment)))
        return [Finding("load", "skip", f"no check ran on this host: {reason}", fix)]
    reporter.note("checking the environment")
    return smoke(environment)


def _cannot_run_here(environment: Environment) -> str | None:
    """An install for another machine has not failed because this one is too old for it."""
    from gpu_env.host.detect import detect_host
    from gpu_env.resolver.fit import misfit

    return misfit(environment.plan, detect_host())
