from pathlib import Path

import click

from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.model.wording import counted, listed

SECTION = Section.CLUSTERS


@click.command("manifest")
@click.argument("wheels", metavar="WHEEL_OR_DIR...", type=options.PATH, nargs=-1, required=True)
@click.option("--kind", required=True, metavar="NAME", help="The name of the new kind.")
@click.option("--cuda", required=True, metavar="X.Y", help="The CUDA release of the wheels.")
@click.option(
    "-o",
    "--output",
    "path",
    type=options.PATH,
    required=True,
    metavar="FILE",
    help="The file to write.",
)
@options.as_json
def command(wheels: tuple[Path, ...], kind: str, cuda: str, path: Path, as_json: bool) -> None:
    """Define a kind of your own from local wheels.

    Writes a manifest, which the other commands take as --manifest FILE.
    """
    from gpu_env.catalog.own_kind import write_manifest

    manifest = write_manifest(kind, cuda, wheels, path)
    for key, known in (("archs", manifest.archs), ("min-driver", manifest.min_driver)):
        if not known:
            output.warn(
                f"`{key}` is not known for CUDA {cuda}: add it to {path}, to have it checked"
            )
    if as_json:
        output.print_json(
            {"file": str(path), "kind": manifest.kind, "components": manifest.components}
        )
    else:
        pinned = counted(len(manifest.candidates), "wheel")
        click.echo(
            f"Wrote {path}: {manifest.kind}, with {pinned} for {listed(manifest.components)}"
        )
