from dataclasses import replace
from pathlib import Path

import click

from gpu_env.cli import options, output, progress
from gpu_env.cli.sections import Section
from gpu_env.model.dialects import typed
from gpu_env.model.finding import any_failed
from gpu_env.model.request import Choice, Destination, Sources, Target

SECTION = Section.INSTALL


@click.command("install")
@options.choice
@options.lock
@options.target
@options.sources
@options.adopt
@options.destination
@click.option(
    "--no-default", is_flag=True, help="Leave the default environment as it is, as fixes do."
)
@options.no_smoke
@options.verbose
@options.as_json
def command(
    choice: Choice,
    lock: Path | None,
    target: Target,
    sources: Sources,
    venvs: tuple[Path, ...],
    destination: Destination,
    no_default: bool,
    no_smoke: bool,
    verbose: bool,
    as_json: bool,
) -> int:
    """Install a CUDA runtime that fits, then test it on the GPU.

    With no options, it chooses a kind (a CUDA release) for this machine. To install for another
    machine, the target, describe it with --for, or with --driver and --arch.
    """
    from gpu_env.host.targets import describe
    from gpu_env.system.threads import Pool

    with Pool(1) as meanwhile:
        hosts = meanwhile.submit(describe, target)  # A GPU answers while these load.
        from gpu_env.cli.installed import installation_json, verdict
        from gpu_env.operations.install import install
        from gpu_env.prefix.names import env_option

    target = target.known_as(hosts.result())
    sources = replace(sources, adopt=venvs or sources.adopt)
    destination = replace(destination, as_default=not no_default)
    with progress.reporter(verbose=verbose) as reporter:
        done = install(
            choice, target, sources, destination, reporter, lock=lock, prove=not no_smoke
        )
    if as_json:
        output.print_json(installation_json(done))
    else:
        environment = done.environment
        env = env_option(environment)
        output.print_checks(done.findings, verbose=verbose)
        click.echo(f"Installed {environment.name} in {environment.prefix}")
        click.echo(verdict(done.findings, f"`{typed('gpu-env', 'smoke', *env)}`"))
        click.echo(f"Use it with `{typed('gpu-env', 'run', *env)} -- COMMAND`.")
    return int(any_failed(done.findings))
