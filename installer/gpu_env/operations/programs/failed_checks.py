"""`exec` starts nothing in an environment that computed wrong numbers, or did not load."""

from collections.abc import Sequence

from gpu_env.checks import receipts
from gpu_env.checks.smoke import addressed
from gpu_env.model.dialects import render
from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.finding import Finding
from gpu_env.model.host import Host
from gpu_env.model.reporter import Reporter
from gpu_env.model.request import Target
from gpu_env.model.steps import lead, ours, say
from gpu_env.model.wording import listed
from gpu_env.operations.install import run_checks
from gpu_env.prefix.names import env_option

_WITHOUT_DEVICE = ("load", "nvrtc")


def stop_if_failed(
    environment: Environment,
    host: Host,
    target: Target,
    reporter: Reporter,
    *,
    is_new: bool,
    prove: bool,
) -> None:
    """A new environment is checked. So is one that failed before the driver or a file changed."""
    failures = [addressed(f, environment) for f in receipts.failures(environment)]
    is_stale = bool(failures) and receipts.proof_state(environment, host)[0] == "stale"
    if prove and (is_new or is_stale):
        findings = run_checks(environment, target, reporter)
        reporter.checked(findings)
        failures = [finding for finding in findings if finding.status == "fail"]
    again = ours("smoke", *env_option(environment))
    if prove and (grave := _grave(failures)):
        ids = listed(dict.fromkeys(finding.id for finding in grave))
        fix = grave[0].steps or say("mend the cause")
        anyway = say("or start it anyway with `--no-smoke`")
        raise GpuEnvError(
            f"not starting the command, because {environment.name} failed {ids} on this host",
            cause=grave[0].summary,
            hint=(*fix, *lead("then, to check again,", again), *anyway),
        )
    if failures:
        first = failures[0]
        summary = f"the check {first.id} failed: {first.summary}"
        reporter.warn(f"{summary}; check again with `{render(again)}`")


def _grave(failures: Sequence[Finding]) -> list[Finding]:
    """The rest are about the host, such as a driver that was slow to answer, and may pass."""
    return [finding for finding in failures if finding.device or finding.id in _WITHOUT_DEVICE]
