"""`gpu-env activate`."""

import sys

import click

from gpu_env.activation.formats import FORMATS
from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.prefix.shells import SHELLS
from gpu_env.prefix.shells.windows import CHANGING

SECTION = Section.USE


@click.command()
@options.env
@click.option(
    "--shell",
    type=click.Choice([*SHELLS, *CHANGING, *FORMATS], case_sensitive=False),
    help="Default: the shell that runs this command.",
)
@click.option("--undo", is_flag=True, help="Print the code that leaves it, for PowerShell and cmd.")
def command(env: str | None, shell: str | None, undo: bool) -> None:
    """Print the code that makes this shell use an environment.

    \b
    bash, zsh, sh:  eval "$(gpu-env activate)"
    fish:           gpu-env activate | source
    tcsh:           eval "`gpu-env activate`"
    PowerShell:     gpu-env activate | Out-String | Invoke-Expression
    cmd:            for /f "delims=" %i in ('gpu-env activate') do @%i
    GitHub:         gpu-env activate --shell github >> "$GITHUB_ENV"

    `gpu_env_deactivate` undoes it; in cmd, the same line with `--undo` does. `--env auto` takes
    the environment that fits this node best.
    """
    from gpu_env.activation.activate import select, shell_code, undoing_code
    from gpu_env.cli.progress import reporter

    with reporter() as terminal:
        code = undoing_code(shell) if undo else shell_code(select(env, terminal), shell)
    click.echo(code, nl=False)
    if sys.stdout.isatty() and shell not in FORMATS:
        output.warn("nothing is active until your shell runs this: see `gpu-env activate --help`")
