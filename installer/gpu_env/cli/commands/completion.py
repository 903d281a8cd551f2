import click
from click import shell_completion

_SHELLS = {
    "bash": shell_completion.BashComplete,
    "zsh": shell_completion.ZshComplete,
    "fish": shell_completion.FishComplete,
}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the code that makes a shell complete gpu-env's words.

    For bash, put `eval "$(gpu-env completion bash)"` in ~/.bashrc.
    """
    group = context.find_root().command
    click.echo(_SHELLS[shell](group, {}, "gpu-env", "_GPU_ENV_COMPLETE").source())
