"""`gpu-env fleet`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from gpu_env.cli import options, output
from gpu_env.cli.folding import folded
from gpu_env.cli.sections import Section
from gpu_env.fleet.records import Fleet, Group
from gpu_env.host.hostlist import hostlist
from gpu_env.model.finding import Finding
from gpu_env.system.native import processes

_DETECT_TIMEOUT, _SMOKE_TIMEOUT = 60, 300

SECTION = Section.CLUSTERS


# Short forms such as -p are read by hand, -h and -v too: click would find one inside `-Achem`.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option("--partition", metavar="NAME", help="Default: every node that has GPUs.")
@click.option("--nodelist", metavar="LIST", help="Just these nodes, such as gpu[01-08].")
@click.option("--exclude", metavar="LIST", help="Leave out these nodes.")
@click.option("--nodes", metavar="N", help="At most this many nodes, idle ones first.")
@click.option("--gres", metavar="GRES", help="What each job asks for, such as gpu:1.")
@click.option(
    "--smoke", is_flag=True, help="Also test an environment and the GPUs' health on each node."
)
@options.env
@options.manifests
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    metavar="SECONDS",
    help="The time limit for each node, queueing included. "
    f"Default: {_DETECT_TIMEOUT}, or {_SMOKE_TIMEOUT} with --smoke.",
)
@click.option(
    "--parallel",
    type=click.IntRange(1, 256),
    default=16,
    show_default=True,
    metavar="N",
    help="The most jobs at once.",
)
@click.option("--verbose", is_flag=True, help="Show a line for each check. -v does the same.")
@options.as_json
@click.argument("srun_options", nargs=-1, metavar="[SRUN_OPTION...]")
def command(
    smoke: bool,
    env: str | None,
    manifests: tuple[Path, ...],
    timeout: int | None,
    parallel: int,
    verbose: bool,
    as_json: bool,
    srun_options: tuple[str, ...],
    **for_srun: str | None,
) -> int:
    """Survey a Slurm cluster's GPUs, and suggest what to install.

    Each node gets one short job. Other options, such as --account=lab, go to srun.
    --env implies --smoke, and `--env auto` tests the one that fits each node best.
    """
    from gpu_env.cli.progress import reporter
    from gpu_env.fleet.reports import fleet_to_json
    from gpu_env.fleet.slurm.options import read_selection
    from gpu_env.fleet.survey import environment_for_nodes, exit_code, survey

    if "-h" in srun_options:
        click.echo(click.get_current_context().get_help())
        return 0
    named = [f"--{name}={value}" for name, value in for_srun.items() if value is not None]
    verbose = verbose or "-v" in srun_options
    selection = read_selection([*(word for word in srun_options if word != "-v"), *named])
    smoke = smoke or env is not None
    processes.interrupt_on_termination()  # So that the jobs are cancelled.
    with reporter() as terminal:
        fleet = survey(
            selection,
            environment=environment_for_nodes(env) if smoke else None,
            manifests=options.or_site_kinds(manifests),
            timeout=timeout or (_SMOKE_TIMEOUT if smoke else _DETECT_TIMEOUT),
            parallel=parallel,
            reporter=terminal,
        )
    if as_json:
        output.print_json(fleet_to_json(fleet))
    else:
        _print_groups(fleet)
        _print_findings(fleet, verbose)
    return exit_code(fleet, smoked=smoke)


def _print_groups(fleet: Fleet) -> None:
    silent = [node.name for node in fleet.nodes if node.host is None]
    rows = [_row(group) for group in fleet.groups]
    rows += [(hostlist(silent), "?", "?", "?", "no report")] if silent else []
    output.print_table(("NODES", "DRIVER", "CUDA", "GPUS", "KIND"), rows)
    if fleet.cover:
        click.echo("\nThe fewest kinds that cover them:")
    for install in fleet.cover:
        click.echo(f"  {install.kind} ({install.platform}) for {hostlist(install.nodes)}")
        for warning in install.warnings:
            output.warn(warning)


def _row(group: Group) -> tuple[str, ...]:
    host = group.host
    names = [f"{gpu.name} ({gpu.arch or 'not checked'})" for gpu in host.gpus]
    gpus = [f"{count} x {name}" for name, count in Counter([*names, *host.other_gpus]).items()]
    kind = group.kind or f"none: {group.reason}"
    return host.label, host.driver or "-", host.cuda or "-", ", ".join(gpus) or "-", kind


def _print_findings(fleet: Fleet, verbose: bool) -> None:
    """Each finding once, with its nodes. A pass is told by its id alone, since figures vary."""
    nodes: dict[Finding, list[str]] = {}
    for node in fleet.nodes:
        for found in node.findings if verbose else folded(node.findings):
            summary = "" if found.status == "pass" and found.id else f": {found.summary}"
            shared = Finding(found.id, found.status, summary, found.steps)
            nodes.setdefault(shared, []).append(node.name)
    if nodes:
        click.echo()
    output.print_findings(
        [replace(found, summary=hostlist(names) + found.summary) for found, names in nodes.items()]
    )
