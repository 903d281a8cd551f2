"""`gpu-env sync`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gpu_env.activation.sync_memo import SyncMemo
from gpu_env.cli import options, output, progress
from gpu_env.cli.sections import Section
from gpu_env.model.dialects import typed
from gpu_env.model.errors import InputError
from gpu_env.model.finding import any_failed
from gpu_env.model.request import (
    MOST_CONNECTIONS,
    Choice,
    Destination,
    PackageOptions,
    Sources,
    Target,
)
from gpu_env.system.native import places
from gpu_env.system.projects import LOCK, PROJECT_FILES, SETTINGS, nearest_with

SECTION = Section.PROGRAMS


@click.command()
@click.argument("project", metavar="[DIR]", type=options.PATH, required=False)
@options.listings
@options.project_extras
@click.option("--python", metavar="X.Y|PATH", help="The Python to make the venv with.")
@click.option(
    "--packages", is_flag=True, help="Install packages also in a venv that gpu-env did not make."
)
@click.option("--locked", is_flag=True, help="Fail where a lock would have to change.")
@click.option("--upgrade", is_flag=True, help="Resolve afresh, even if the locks still serve.")
@click.option(
    "--venv", type=options.PATH, metavar="DIR", help="Default: the project's, or the active."
)
@options.program_choice
@options.target
@options.package_sources
@options.adopt
@options.destination
@options.no_smoke
@options.verbose
@options.as_json
def command(
    project: Path | None,
    listings: tuple[Path, ...],
    project_extras: tuple[str, ...],
    python: str | None,
    packages: bool,
    locked: bool,
    upgrade: bool,
    venv: Path | None,
    choice: Choice,
    target: Target,
    sources: Sources,
    venvs: tuple[Path, ...],
    destination: Destination,
    no_smoke: bool,
    verbose: bool,
    as_json: bool,
) -> int:
    """Install, lock and test a project's packages and runtime.

    In a fresh clone it makes .venv, and takes the versions that fit this machine. In a venv of your
    own it adds only the runtime. Commit the pylock.gpu*.toml files that it writes, and
    `sync --locked` gives others the same files.
    """
    if locked and upgrade:
        raise click.UsageError("--locked and --upgrade cannot be used together")
    folder = _folder(project, listings)
    sources = replace(sources, adopt=venvs or sources.adopt)
    if options.is_default("connections"):  # A project has several times the bytes of a runtime.
        sources = replace(sources, connections=MOST_CONNECTIONS)
    venv = venv or options.settings()["venv"].value
    paths = tuple(path.absolute() for path in listings)
    asked = PackageOptions(paths, project_extras, python, packages, locked, upgrade, choice.force)
    key = (replace(asked, locked=False, upgrade=False), venv and venv.absolute(), no_smoke)
    memo = SyncMemo(folder, (key, _plain(choice), target, destination))
    if not upgrade and (earlier := memo.recall()):
        _nothing_to_do(earlier, as_json)
        return 0
    memo.forget()

    from gpu_env.host.targets import describe
    from gpu_env.system.threads import Pool

    with Pool(1) as meanwhile, progress.reporter(verbose=verbose) as reporter:
        hosts = meanwhile.submit(describe, target)  # A GPU answers while these load.
        from gpu_env.cli.installed import installation_json, verdict
        from gpu_env.operations.programs.sync import Job, sync

        job = Job(folder, choice, target, sources, destination, asked, not no_smoke, reporter)
        synced = sync(job, venv, hosts.result())
    done, locks = synced.installation, [str(lock) for lock in synced.locks]
    more = {"lock": locks[-1], "locks": locks, "venv": str(synced.venv)}
    result = installation_json(done) | more | {"resolved": synced.resolved}
    if synced.basis and not any_failed(done.findings):
        memo.keep(result, synced.basis)
    if as_json:
        output.print_json(result)
    else:
        output.print_checks(done.findings, verbose=verbose)
        for lock, is_written in synced.locks.items():
            click.echo(f"{'Wrote' if is_written else 'Kept'} {lock}")
        if done.environment.plan.wheels:
            click.echo(f"{synced.venv} now uses {done.environment.prefix}")
        if synced.resolved:
            click.echo(f"Run the project with {typed(places.python_of(synced.venv))}.")
        if done.findings or no_smoke:
            click.echo(verdict(done.findings, "`gpu-env sync`"))
        else:
            click.echo(
                "Nothing was checked, since the venv holds no framework that gpu-env can test."
            )
    return int(any_failed(done.findings))


def _folder(given: Path | None, listings: tuple[Path, ...]) -> Path:
    if given is None:
        marks = (LOCK, SETTINGS, *PROJECT_FILES, ".venv", *([".git"] if listings else []))
        return Path(nearest_with(*marks) or Path.cwd())
    if not given.is_dir():
        cause = "it is not a folder" if given.exists() else "there is no such folder"
        hint = "name the project's folder; a file goes after -r"
        raise InputError(f"cannot sync {given}", cause=cause, hint=hint)
    return given.resolve()


def _plain(choice: Choice) -> Choice:
    """Without a set, whose order differs from one start to the next."""
    return replace(choice, from_project=None)


def _nothing_to_do(earlier: dict[str, Any], as_json: bool) -> None:
    again = f"`{typed('gpu-env', 'smoke', '--python', earlier['venv'])}` runs the checks again"
    if as_json:
        why = {"status": "skip", "summary": "nothing has changed since the last sync", "fix": again}
        ids = dict.fromkeys(finding["id"] for finding in earlier["findings"])
        findings = [{"id": id, **why} for id in ids]
        output.print_json(earlier | {"downloaded_bytes": 0, "findings": findings})
    else:
        click.echo(f"Nothing to do: {earlier['venv']} is as the locks say. {again}.")
        passed = (finding for finding in earlier["findings"] if finding["status"] == "pass")
        if not any(finding.get("device_type") == "gpu" for finding in passed):
            click.echo("Nothing has computed on a GPU yet.")
