"""What `fleet` runs on each node: `python -m gpu_env.fleet.on_node [PREFIX|auto]`."""

import sys

from gpu_env.fleet.reports import findings_line, host_line
from gpu_env.host.detect import detect_host
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.finding import Finding
from gpu_env.model.reporter import Reporter


def report(reference: str | None = None) -> None:
    # The host goes first, so that it is known even where the smoke run then hangs.
    print(host_line(detect_host(must_start=True)), flush=True)
    print(findings_line(_smoke(reference) if reference else ()), flush=True)


def _smoke(reference: str) -> list[Finding]:
    from gpu_env.activation.activate import select
    from gpu_env.checks.smoke import smoke
    from gpu_env.prefix.record import open_environment

    try:
        return smoke(open_environment(select(reference, Reporter())), health=True)
    except GpuEnvError as error:
        return [Finding("node-failed", "fail", f"{error.message}: {error.cause}", error.steps)]


if __name__ == "__main__":
    report(*sys.argv[1:])
