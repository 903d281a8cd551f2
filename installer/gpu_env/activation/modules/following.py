"""A folder of modules follows the home that published it: what is installed, and the default."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation.modules.modulefiles import LUA
from gpu_env.activation.modules.naming import Naming
from gpu_env.activation.modules.publish import Choices, write_modules
from gpu_env.model.errors import GpuEnvError
from gpu_env.model.reporter import Reporter
from gpu_env.prefix.generations import real_prefix
from gpu_env.prefix.registry import publications_folder
from gpu_env.system.documents import read_json
from gpu_env.system.files import make_folders, write_text

_FORMAT = 1
_LIMIT = 1_000_000


@dataclass(frozen=True)
class Publication:
    folder: Path
    choices: Choices


def remember(publication: Publication, reporter: Reporter) -> None:
    choices = publication.choices
    document = {
        "version": _FORMAT,
        "folder": str(publication.folder),
        "name": f"{choices.naming.family}/{choices.naming.template}",
        "default": choices.default,
        "chosen": [os.path.abspath(env) if os.sep in env else env for env in choices.chosen],
        "without": choices.without,
    }
    file = _file_for(publication.folder)
    try:
        make_folders(file.parent)
        write_text(file, json.dumps(document), flush=True)
    except OSError as error:
        reporter.warn(f"these modules will not follow later installs ({error.strerror}: {file})")


def keep_out(folder: Path, prefix: str, reporter: Reporter) -> None:
    """So that a later install does not bring back a module that was withdrawn."""
    if (file := _file_for(folder)).exists():
        choices = _read(file).choices
        without = tuple(dict.fromkeys([*choices.without, real_prefix(prefix)]))
        remember(Publication(folder, replace(choices, without=without)), reporter)


def folders(reporter: Reporter) -> set[str]:
    """The real path of each that follows this home."""
    return {os.path.realpath(publication.folder) for publication in _publications(reporter)}


def follow(reporter: Reporter, *, leaving: Path | None = None) -> None:
    """Write each folder again. `leaving` is a prefix that is about to be removed."""
    for publication in _publications(reporter):
        folder, choices = publication.folder, publication.choices
        if leaving:
            choices = replace(choices, without=(*choices.without, real_prefix(str(leaving))))
        try:
            write_modules(folder, choices, reporter, is_following=True)
        except GpuEnvError as error:
            cause = f"{error.message}: {error.cause}"
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}"
        else:
            reporter.note(f"the modules in {folder} are up to date")
            continue
        reporter.warn(f"the modules in {folder} are not updated ({cause}); see `gpu-env module`")


def _publications(reporter: Reporter) -> Iterator[Publication]:
    """A folder that has been deleted is not made again."""
    for file in sorted(Path(publications_folder()).glob("*.json")):
        try:
            publication = _read(file)
        except GpuEnvError as error:
            reporter.warn(f"{error.message}: {error.cause}; run `gpu-env module` again")
            continue
        if os.path.isdir(publication.folder / LUA):
            yield publication
        else:
            reporter.warn(
                f"the modules in {publication.folder} are gone: delete {file}, and if they have "
                "moved, run `gpu-env module` for their new place"
            )


def _read(file: Path) -> Publication:
    table = read_json(file, what="record of published modules", limit=_LIMIT)
    table.check_version("version", _FORMAT)
    choices = Choices(
        table.optional_text("default"),
        table.texts("chosen"),
        Naming.read(table.text("name")),
        table.texts("without"),
    )
    return Publication(Path(table.text("folder")), choices)


def _file_for(folder: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:16]
    return Path(publications_folder(), f"{digest}.json")
