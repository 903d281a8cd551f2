"""`gpu-env smoke`."""

from pathlib import Path

import click

from gpu_env.cli import options, output, progress
from gpu_env.cli.sections import Section
from gpu_env.model.errors import NoFitError
from gpu_env.model.finding import Finding

SECTION = Section.INSTALL


@click.command("smoke")
@options.env
@click.option(
    "--only",
    metavar="A,B",
    multiple=True,
    callback=options.comma_list,
    help="Just these checks, such as determinant,cublas.",
)
@click.option(
    "--device", metavar="N|NAME", help="Test only this device: its number, or part of its name."
)
@click.option(
    "--python",
    "--rscript",
    "python",
    type=options.PATH,
    metavar="VENV",
    help="Also compute with each framework of this venv, python or Rscript.",
)
@click.option("--data", type=options.PATH, metavar="DIR", help="A folder with your MNIST files.")
@click.option("--health", is_flag=True, help="Also test that each GPU is whole and at full speed.")
@click.option(
    "--expect-gpus",
    type=click.IntRange(0, 1024),
    metavar="N",
    help="Fail unless the driver offers this many GPUs.",
)
@click.option(
    "--reason", is_flag=True, help="Print only a line to drain the node with, if a check failed."
)
@click.option(
    "--prometheus", type=options.PATH, metavar="FILE", help="Also write Prometheus' text format."
)
@click.option("--junit", type=options.PATH, metavar="FILE", help="Also write JUnit XML.")
@click.option("--cpu-ok", is_flag=True, help="Exit 0 where only a CPU OpenCL device computed.")
@options.verbose
@options.as_json
def command(
    env: str | None,
    only: tuple[str, ...],
    device: str | None,
    python: Path | None,
    data: Path | None,
    health: bool,
    expect_gpus: int | None,
    reason: bool,
    prometheus: Path | None,
    junit: Path | None,
    cpu_ok: bool,
    verbose: bool,
    as_json: bool,
) -> int:
    """Test an environment: compute on the GPU and check the results.

    Exits 1 where a check failed, and 5 where nothing computed on a GPU.
    """
    from gpu_env.checks.monitoring import drain_reason
    from gpu_env.checks.reports import Reports, counted_gpus
    from gpu_env.checks.smoke import NOTHING_COMPUTED, exit_code, smoke
    from gpu_env.prefix.record import open_environment

    if health and python:
        raise click.UsageError("--health tests the node, so run it without --python")
    reports = Reports(junit, prometheus)
    reports.check_paths()
    device = (device or "").strip() or None
    if python:
        from gpu_env.operations.programs.smoke_frameworks import smoke_frameworks

        with progress.reporter() as reporter:
            findings = smoke_frameworks(python, env, reporter, only=only, device=device, data=data)
        name = str(python)
    else:
        try:
            environment = open_environment(_chosen(env))
        except NoFitError as refusal:
            if expect_gpus is None:
                raise
            # The GPUs can be counted all the same.
            summary = f"did not run: {refusal.message}: {refusal.cause}"
            findings, name = [Finding("load", "skip", summary, refusal.steps)], "auto"
        else:
            findings = smoke(environment, only=only, device=device, data=data, health=health)
            name = environment.name
    findings = [*counted_gpus(expect_gpus), *findings]
    line = drain_reason(findings)
    if not (as_json or reason):
        output.print_checks(findings, verbose=verbose)
    if line and not as_json and (reason or health or expect_gpus is not None):
        click.echo(line if reason else f"reason to drain: {line}")
    reports.write(name, findings, cpu_ok=cpu_ok)
    if as_json:
        output.print_json({"findings": [found.to_json() for found in findings], "reason": line})

    code = exit_code(findings, cpu_ok=cpu_ok)
    if code == NOTHING_COMPUTED:
        on_cpu = exit_code(findings, cpu_ok=True) == 0
        output.warn("nothing computed on a GPU" + ("; --cpu-ok accepts a CPU" if on_cpu else ""))
    return code


def _chosen(env: str | None) -> str | None:
    from gpu_env.activation.activate import select
    from gpu_env.prefix.locate import is_auto

    with progress.reporter() as reporter:
        return select(env, reporter) if is_auto(env) else env
