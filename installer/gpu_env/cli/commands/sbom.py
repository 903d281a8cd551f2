"""`gpu-env sbom`."""

import click

from gpu_env.cli import options
from gpu_env.cli.sections import Section

SECTION = Section.CLUSTERS


@click.command("sbom")
@options.env
@options.as_json
def command(env: str | None, as_json: bool) -> None:
    """Print an environment's bill of materials, as CycloneDX JSON.

    It gives each package's URL, SHA256 and licence. With --json, an error is JSON too.
    """
    from gpu_env.operations.sbom import cyclonedx_text
    from gpu_env.prefix.record import open_environment

    click.echo(cyclonedx_text(open_environment(env)), nl=False)
