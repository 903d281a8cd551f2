"""`gpu-env default`."""

from dataclasses import asdict

import click

from gpu_env.cli import options, output, progress
from gpu_env.cli.sections import Section
from gpu_env.model.errors import InputError

SECTION = Section.MANAGE


@click.command("default")
@click.argument("name", required=False, shell_complete=options.complete_environment)
@click.option("--unset", is_flag=True, help="Let the last installed be the default again.")
@options.as_json
def command(name: str | None, unset: bool, as_json: bool) -> None:
    """Show or set the environment that commands use without --env.

    Once it is set, installs leave it alone. A site's default serves each user who has none.
    """
    from gpu_env.operations.default import current, set_default

    if unset and name is not None:
        raise click.UsageError("give a name or --unset, not both")
    with progress.reporter() as reporter:
        if unset or name is not None:
            set_default(name, reporter)
        try:
            default = current(reporter)
        except InputError:
            if not unset:
                raise
            default = None
        if default and not as_json:
            whose = f"The default of the site {default.site}" if default.site else "The default"
            how = "is set, so installs leave it" if default.is_set else "is the last installed"
            reporter.note(f"{whose} {how}.")
    if as_json:
        output.print_json(asdict(default) if default else {"name": None})
    elif default:
        click.echo(default.name)
