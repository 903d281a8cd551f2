"""What `smoke` adds around its checks: the count of GPUs, and reports for other programs."""

from dataclasses import dataclass
from pathlib import Path

from gpu_env.checks.health.count import count_gpus
from gpu_env.checks.junit import write_junit
from gpu_env.checks.monitoring import write_prometheus
from gpu_env.checks.smoke import exit_code
from gpu_env.model.errors import InputError
from gpu_env.model.finding import Finding


@dataclass(frozen=True)
class Reports:
    junit: Path | None = None
    prometheus: Path | None = None

    def check_paths(self) -> None:
        """Call this before the checks run, so that their results are not lost."""
        for option, path in (("--junit", self.junit), ("--prometheus", self.prometheus)):
            if path and path.exists() and not path.is_file():
                raise InputError(
                    f"cannot write a report to {path}",
                    cause="it is not a regular file",
                    hint=f"give {option} the name of a file",
                )

    def write(self, name: str, findings: list[Finding], *, cpu_ok: bool = False) -> None:
        if self.junit:
            write_junit(self.junit, name, findings)
        if self.prometheus:
            write_prometheus(self.prometheus, name, findings, exit_code(findings, cpu_ok=cpu_ok))


def counted_gpus(expected: int | None) -> list[Finding]:
    return [] if expected is None else [count_gpus(expected)]
