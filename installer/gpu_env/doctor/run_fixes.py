"""`doctor --fix`: run the fixes that are gpu-env's own commands."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpu_env.doctor.diagnoses.environment_fixes import NO_DEFAULT
from gpu_env.model.dialects import render, typed
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.finding import Finding
from gpu_env.model.steps import Activate, Run, Start, Step, Steps, is_ours, say
from gpu_env.system.asking import run_beside

GPU_ENV = (sys.executable, "-P", "-m", "gpu_env")
_CHANGES = ("install", "link", "unlink", "verify")


@dataclass(frozen=True)
class Mended:
    starts: Mapping[Steps, Steps]
    """Each fix that was run, and how to start the program after it."""
    environment: str | None = None
    """The one that the program must now be started in."""

    def applied_to(self, finding: Finding) -> Finding:
        """Only another run could show that the fault is gone, and that is the user's to start."""
        if finding.steps not in self.starts:
            return finding
        summary = f"fixed since the run, and not tried again: {finding.summary}"
        return replace(finding, status="skip", summary=summary, fix=self.starts[finding.steps])


def mend(
    findings: Sequence[Finding],
    tell: Callable[[str], None],
    *,
    of_a_job: bool,
    verbose: bool = False,
) -> Mended:
    """Warnings are mended only where nothing fails, and never those of a job that went on.

    Only one environment is made: the next look shows whether more is needed.
    """
    faults = [finding for finding in findings if finding.status == "fail"]
    starts: dict[Steps, Steps] = {}
    for steps in dict.fromkeys(
        finding.steps for finding in faults or ([] if of_a_job else findings)
    ):
        if not (steps and all(map(_is_for_us_to_run, steps))):
            continue
        commands = list(filter(None, map(_change, steps)))
        for argv in commands:
            has_checks = argv[1] in ("install", "verify")
            _run([*argv[1:], *(["--verbose"] if verbose and has_checks else [])], tell)
        if isinstance(last := steps[-1], Start | Activate):
            inside = ("gpu-env", "run", "--env", last.environment or "", "--", "...")
            starts[steps] = (last if isinstance(last, Start) else Run(inside),)
            tell(f"from now on, start it with: {render(starts[steps], findings[0].shell)}")
            return Mended(starts, last.environment)
        starts[steps] = say("start the program again")
        if any(argv[1] == "install" for argv in commands):
            break
    return Mended(starts)


def _is_for_us_to_run(step: Step) -> bool:
    if isinstance(step, Start | Activate):
        return is_ours(step)
    return isinstance(step, Run) and is_ours(step) and step.argv[1] in _CHANGES


def _change(step: Step) -> tuple[str, ...]:
    """What a step of ours does, short of starting the program."""
    if isinstance(step, Start):
        return step.preparation
    return step.argv if isinstance(step, Run) else ()


def _run(words: list[str], tell: Callable[[str], None]) -> None:
    if words[0] == "install" and NO_DEFAULT not in words:
        words = [*words, NO_DEFAULT]
    tell(f"running: {typed('gpu-env', *words)}")
    if code := run_beside([*GPU_ENV, *words]):
        error = GpuEnvError(
            "the fix failed",
            cause=f"`gpu-env {words[0]}` ended with status {code}",
            hint="see its message above",
        )
        error.exit_code = code
        raise error
