import click

from gpu_env.cli import options, output, progress
from gpu_env.cli.sections import Section

SECTION = Section.MANAGE


@click.command("remove")
@click.argument("name", shell_complete=options.complete_environment)
@click.option(
    "--force",
    is_flag=True,
    help="Delete it now, even if it is in use or holds files that gpu-env did not put there.",
)
@options.as_json
def command(name: str, force: bool, as_json: bool) -> None:
    """Delete an environment, given its name or its folder.

    It refuses while a venv, a project or a running job uses the environment. Modules that you have
    published follow. On a network file system the files stay for jobs on other nodes, until `gc`
    frees them.
    """
    from gpu_env.operations.remove import remove

    with progress.reporter() as reporter:
        removed = remove(name, reporter, force=force)
    if as_json:
        output.print_json(
            {"removed": name, "prefix": str(removed.prefix), "kept_bytes": removed.kept_bytes}
        )
    else:
        click.echo(f"Removed {name}. `gpu-env gc` frees the wheels that nothing uses any more.")
