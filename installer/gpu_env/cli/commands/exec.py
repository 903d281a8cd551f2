"""`gpu-env exec`. A command that it has prepared for before starts in `cli.fast`."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from gpu_env.cli import options, progress
from gpu_env.cli.sections import Section
from gpu_env.model.request import Choice, Destination, Sources, Target

SECTION = Section.PROGRAMS


@click.command("exec", context_settings={"allow_interspersed_args": False})
@options.program_choice
@options.lock
@options.this_host
@options.sources
@options.adopt
@options.destination
@click.option("--no-smoke", is_flag=True, help="Run no checks, and start even if one has failed.")
@click.option("--dry-run", is_flag=True, help="Show the plan, as `resolve` does, and run nothing.")
@click.option("--no-start", is_flag=True, help="Install and check, and do not run the command.")
@options.verbose
@options.as_json
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    choice: Choice,
    lock: Path | None,
    target: Target,
    sources: Sources,
    venvs: tuple[Path, ...],
    destination: Destination,
    no_smoke: bool,
    dry_run: bool,
    no_start: bool,
    verbose: bool,
    as_json: bool,
    program: tuple[str, ...],
) -> None:
    """Install what a command lacks, then run it.

    It looks through launchers such as env, srun and `uv run`. A Python stands for its venv, and R
    for its library. For a shell script or make, it goes by the active or the project's venv. An
    environment that already serves the command is used. The default environment stays as it is.

    pip, `uv pip` and a setup.py get the nvcc, the headers and the GPUs' architectures with which
    an extension builds for the venv's PyTorch.
    """
    from gpu_env.activation.memo import Memo
    from gpu_env.cli.plans import show_plan
    from gpu_env.operations.programs.prepare import prepare, preview
    from gpu_env.settings.apply import with_settings

    # A command runs on this machine, but what pip builds is for the one in the settings.
    builds_for = with_settings(target, options.settings())
    if dry_run:
        show_plan(preview(program, choice, target, destination, lock, builds_for), as_json)
        return
    sources = replace(sources, adopt=venvs or sources.adopt)
    with progress.reporter(verbose=verbose) as reporter:
        where = (choice, target, sources, destination, reporter, builds_for)
        done = prepare(program, *where, lock=lock, prove=not no_smoke)
    if no_start:
        return
    if done.basis:
        own = sys.argv[2 : len(sys.argv) - len(program)]
        Memo([word for word in own if word != "--"], program).keep(done.start, done.basis)
    done.start.launch(program)
