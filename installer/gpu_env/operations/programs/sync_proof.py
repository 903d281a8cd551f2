"""The checks at the end of `sync`. They run side by side, since each mostly waits for a start."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gpu_env.checks.frameworks.imports import import_findings
from gpu_env.model.finding import Finding
from gpu_env.operations.install import Installation, run_checks
from gpu_env.operations.programs.runtime_sync import Job
from gpu_env.operations.programs.smoke_frameworks import framework_findings
from gpu_env.operations.programs.workload import Workload
from gpu_env.system.native import places
from gpu_env.system.threads import Pool


def proven(
    job: Job,
    done: Installation,
    workload: Workload,
    venv: Path,
    imports: Mapping[str, Finding] | None = None,
    has_gpu: bool | None = None,
) -> Installation:
    """`imports` are those that were tried in the staged venv. None leaves extensions alone."""
    if not job.prove:
        return done
    python, environment, reporter = places.python_of(venv), done.environment, job.reporter

    def of_runtime() -> list[Finding]:
        return run_checks(environment, job.target, reporter) if environment.plan.wheels else []

    def of_extensions() -> list[Finding]:
        if imports is None or (imports and all(f.status == "pass" for f in imports.values())):
            return list((imports or {}).values())
        return list(import_findings(python, workload.programs[0]).values())

    with Pool(2) as pool:
        first, last = pool.submit(of_runtime), pool.submit(of_extensions)
        frameworks = framework_findings(workload.programs, None, reporter, python, has_gpu=has_gpu)
        return replace(done, findings=(*first.result(), *frameworks, *last.result()))
