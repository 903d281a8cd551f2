"""`gpu-env module`."""

import os
import shlex
from pathlib import Path

import click

from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.model.wording import counted, listed

SECTION = Section.CLUSTERS


@click.command()
@click.option(
    "--dir",
    "folder",
    type=options.PATH,
    metavar="DIR",
    required=True,
    help="The folder for the modulefiles.",
)
@click.option(
    "--default",
    metavar="NAME",
    help="The environment that gpu-env/auto loads on a node with no GPU. "
    "Default: the one set with `gpu-env default`, or the last installed of the most complete.",
)
@click.option(
    "--env",
    "chosen",
    metavar="NAME|PREFIX",
    multiple=True,
    shell_complete=options.complete_environment,
    help="Publish only this environment (repeatable). Default: all that others can read.",
)
@click.option(
    "--name",
    "pattern",
    metavar="PATTERN",
    default="gpu-env/{name}",
    help="What the modules are called, such as 'cuda/{cuda}'. It may hold {name}, {kind} and "
    "{cuda}. Default: 'gpu-env/{name}'.",
)
@click.option(
    "--without",
    metavar="NAME|PREFIX",
    shell_complete=options.complete_environment,
    help="Take this environment out of the modules in DIR, and leave the others as they are.",
)
@options.as_json
def command(
    folder: Path,
    default: str | None,
    chosen: tuple[str, ...],
    pattern: str,
    without: str | None,
    as_json: bool,
) -> None:
    """Write modulefiles for Lmod and Environment Modules.

    Each environment gets one, and gpu-env/auto chooses among them on the node that loads it. The
    folder then follows `install`, `remove` and `default` by itself.
    """
    from gpu_env.activation.modules.following import Publication, keep_out, remember
    from gpu_env.activation.modules.naming import OWN_NAMING, Naming
    from gpu_env.activation.modules.publish import Choices, write_modules
    from gpu_env.activation.modules.withdraw import withdraw
    from gpu_env.cli.progress import reporter
    from gpu_env.prefix.locate import locate
    from gpu_env.prefix.registry import registered

    folder, naming = Path(os.path.abspath(folder)), Naming.read(pattern)
    if without is not None and (default or chosen or naming != OWN_NAMING):
        raise click.UsageError("--without cannot be used with --default, --env or --name")
    with reporter() as terminal:
        if without is None:
            choices = Choices(default, chosen, naming)
            written, removed, default = write_modules(folder, choices, terminal)
            remember(Publication(folder, choices), terminal)
        else:
            prefix = without if os.sep in without else registered().get(without) or locate(without)
            written, removed = withdraw(folder, prefix, terminal)
            keep_out(folder, prefix, terminal)
    if as_json:
        output.print_json({"files": list(map(str, written)), "removed": list(map(str, removed))})
        return
    if without:
        how = "no longer use" if written or removed else "did not use"
        click.echo(f"The modules in {folder} {how} {without}.")
        return
    if removed:
        click.echo(f"Removed {counted(len(removed), 'stale file')}.")
    if written:
        names = (path.stem for path in written if path.match("lua/*/[!.]*.lua"))
        click.echo(f"Published {listed(f'{naming.family}/{name}' for name in names)}.")
        click.echo(f"Wrote {counted(len(written), 'file')}. With no GPU, auto takes {default}.")
        click.echo(f"With Lmod:\n  module use {shlex.quote(str(folder / 'lua'))}")
        click.echo(f"With Environment Modules:\n  module use {shlex.quote(str(folder / 'tcl'))}")
        click.echo(f"Then:\n  module load {naming.family}/auto")
