"""`gpu-env advise`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpu_env.cli import options, output, progress
from gpu_env.cli.sections import Section
from gpu_env.model.dialects import render
from gpu_env.model.errors import InputError
from gpu_env.model.request import Sources, Target
from gpu_env.model.wording import counted, listed

if TYPE_CHECKING:
    from gpu_env.operations.programs.advice_record import Advised

SECTION = Section.PROGRAMS
_KEYS = ("name", "requirement", "index_url", "cuda", "reason")
_MOST_NAMED = 8


@click.command()
@click.argument("words", metavar="[PACKAGE|DIR]...", nargs=-1)
@options.listings
@options.project_extras
@click.option(
    "--python", metavar="X.Y|VENV", help="The Python to install for. Default: the active venv's."
)
@click.option(
    "--as",
    "form",
    type=click.Choice(["constraints", "uv", "poetry", "conda"], case_sensitive=False),
    help="Print settings to commit, and no commands.",
)
@options.target
@options.indexes
@options.as_json
def command(
    words: tuple[str, ...],
    listings: tuple[Path, ...],
    project_extras: tuple[str, ...],
    python: str | None,
    form: str | None,
    target: Target,
    sources: Sources,
    as_json: bool,
) -> None:
    """Name the versions of packages that run on this machine.

    It resolves the whole set against your index, prints the pip and uv commands, and installs
    nothing. A PACKAGE may have bounds: 'torch<2.8'. A DIR is a project's folder, such as `.`.
    """
    from gpu_env.operations.programs.advise import Question, advise
    from gpu_env.operations.programs.table_advice import conda_settings
    from gpu_env.packages.config_text import settings_text

    with progress.reporter() as reporter:
        question = Question(words, listings, project_extras, python, may_be_empty=bool(form))
        advised = advise(question, target, sources, reporter)
    text = None
    if form == "conda":
        text = conda_settings(advised.hosts)
    elif form and advised.is_for_conda:
        raise InputError(
            f"cannot write this advice --as {form}",
            cause="the project takes its CUDA from conda, and that form is for Python packages",
            hint="use --as conda",
        )
    elif form:
        text = settings_text(form, advised.pins, advised.limits)
    if as_json:
        output.print_json(_json(advised) | ({"settings": text} if form else {}))
    elif form:
        for name, why in advised.unjudged.items():
            output.warn(f"{name} was not judged: {why}")
        click.echo(text, nl=False)
    else:
        _show(advised)


def _lines(advised: "Advised") -> dict[str, list[str]]:
    return {tool: [render([run]) for run in runs] for tool, runs in advised.commands.items()}


def _json(advised: "Advised") -> dict[str, object]:
    return {
        "packages": [{key: getattr(pin, key) for key in _KEYS} for pin in advised.pins],
        "commands": _lines(advised),
        "resolved": advised.resolved,
        "unjudged": [f"{name}: {why}" for name, why in advised.unjudged.items()],
        "python": advised.python and f"3.{advised.python}",
    }


def _show(advised: "Advised") -> None:
    locked = [pin for pin in advised.pins if pin.is_only_locked]
    for pin in (pin for pin in advised.pins if not pin.is_only_locked):
        cuda = f" (CUDA {pin.cuda})" if pin.cuda else ""
        click.echo(f"{click.style(pin.requirement, bold=True)}{cuda}: {pin.reason}")
    if locked:
        click.echo(f"{counted(len(locked), 'more pin')} as in the project's lock")
    if advised.resolved and len(locked) == len(advised.pins):
        click.echo("No package that was judged is built for a GPU.")
    for why in dict.fromkeys(advised.unjudged.values()):
        names = [name for name, own in advised.unjudged.items() if own == why]
        more = [f"{len(names) - _MOST_NAMED} more"] if names[_MOST_NAMED:] else []
        click.echo(f"not judged: {listed([*names[:_MOST_NAMED], *more])} ({why})")
    if advised.resolved:
        since = ", since the usual one lacks its wheels" if advised.is_other_python else ""
        click.echo(f"This is for Python 3.{advised.python}{since}.")
    if locked[_MOST_NAMED:]:
        click.echo(
            "\n`gpu-env sync` installs this set. --json has the long commands for pip and uv."
        )
        return
    same = {tuple(commands) for commands in advised.commands.values()}
    for tool, lines in _lines(advised).items():
        if lines and (len(same) > 1 or tool == "pip"):
            click.echo("\n  ".join([f"\nWith {tool if len(same) > 1 else 'R'}:", *lines]))
