from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpu_env.cli import options, output
from gpu_env.cli.sections import Section
from gpu_env.model.request import Target

if TYPE_CHECKING:
    from gpu_env.resolver.survey import KindFit

SECTION = Section.CHOOSE
_KEYS = ("kind", "cuda", "fits", "reason")


@click.command("kinds")
@options.target
@options.manifests
@options.as_json
def command(target: Target, manifests: tuple[Path, ...], as_json: bool) -> None:
    """List the CUDA releases (kinds), and say which ones fit."""
    from gpu_env.operations.plan import list_kinds

    verdicts = list_kinds(target, options.or_site_kinds(manifests))
    if as_json:
        output.print_json({"kinds": [{key: getattr(v, key) for key in _KEYS} for v in verdicts]})
    else:
        output.print_table(
            ("KIND", "CUDA", "FITS", "WHY"),
            [(v.kind, v.cuda or "-", _answer(v), v.reason) for v in verdicts],
        )


def _answer(verdict: "KindFit") -> str:
    if not verdict.fits:
        return "no"
    return "unknown" if verdict.lacks_driver else "yes"
