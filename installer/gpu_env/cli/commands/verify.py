import click

from gpu_env.cli import options, output, progress
from gpu_env.cli.sections import Section
from gpu_env.model.finding import any_failed
from gpu_env.model.request import Sources

SECTION = Section.TROUBLESHOOT


@click.command("verify")
@options.env
@click.option("--repair", is_flag=True, help="Repair it, and any other that has the same damage.")
@options.sources
@options.verbose
@options.as_json
def command(env: str | None, repair: bool, sources: Sources, verbose: bool, as_json: bool) -> int:
    """Check an environment's files for damage, or repair them."""
    from gpu_env.operations import verify
    from gpu_env.prefix.record import open_environment

    environment = open_environment(env)
    with progress.reporter(verbose=verbose) as reporter:
        verdict = (
            verify.repair(environment, sources, reporter) if repair else verify.verify(environment)
        )
    if as_json:
        output.print_json(
            {
                "prefix": str(environment.prefix),
                "downloaded_bytes": verdict.downloaded_bytes,
                "findings": [finding.to_json() for finding in verdict.findings],
            }
        )
    else:
        output.print_checks(verdict.findings, verbose=verbose)
    return int(any_failed(verdict.findings))
