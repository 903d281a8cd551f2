"""`gpu-env.json`: what an environment holds."""

import json
import posixpath
from pathlib import Path
from typing import Any, cast, get_args

from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.families import Family
from gpu_env.model.plan import Packaging, Plan, Support, Wheel
from gpu_env.model.prefix_paths import RECORD
from gpu_env.model.table import Form, NewerFormat, Table, one_of
from gpu_env.prefix.damage import inspect
from gpu_env.prefix.locate import locate
from gpu_env.store.entries import read_files
from gpu_env.store.members import link_destination, path_fault
from gpu_env.system.documents import read_json
from gpu_env.system.files import write_text
from gpu_env.system.prefixes import inside

_VERSION = 2
_LIMIT = 32_000_000
_PACKAGING = one_of(*get_args(Packaging))
_DIGEST = Form("[0-9a-f]{64}", "a SHA256")
_FILE_NAME = Form(r"[^./\x00][^/\x00]*", "a name with no folder in it")


class DamagedRecord(GpuEnvError):
    pass


def open_environment(reference: str | None) -> Environment:
    return load(Path(locate(reference)))


def load(prefix: Path) -> Environment:
    try:
        document = read_json(Path(inside(prefix, RECORD)), what="record", limit=_LIMIT)
        document.check_version("version", _VERSION)
        return _decode(document, prefix)
    except NewerFormat:
        raise
    except InputError as error:
        raise DamagedRecord(
            f"cannot read the environment at {prefix}",
            cause=f"its {RECORD} is damaged: {error.cause}",
            hint="run its `gpu-env install` command again, which checks and reuses what it can",
        ) from error


def _decode(document: Table, prefix: Path) -> Environment:
    document.require("support", "wheels", "aliases", "owners", "texts", "links")
    _check_paths(document)
    support = document.table("support")
    plan = Plan(
        kind=document.text("kind"),
        family=cast(Family, document.text("family", one_of(*get_args(Family)))),
        cuda=document.optional_text("cuda"),
        platform=document.text("platform"),
        wheels=tuple(map(_read_wheel, document.tables("wheels"))),
        support=Support(
            min_driver=support.optional_text("min_driver"),
            archs=support.texts("archs"),
            glibc=support.optional_text("glibc"),
        ),
        aliases=document.texts_by_key("aliases"),
        usual=document.texts("usual"),
    )
    owners = document.texts_by_key("owners")
    if strangers := set(owners.values()) - {wheel.component for wheel in plan.wheels}:
        raise document.error("owners", f"names {min(strangers)[:80]!r}, which is no component")
    return Environment(
        name=document.text("name", _FILE_NAME),
        prefix=prefix,
        plan=plan,
        files=read_files(document),
        owners=owners,
        texts=document.texts_by_key("texts"),
        links=document.texts_by_key("links"),
    )


def _check_paths(document: Table) -> None:
    for key in ("files", "links", "texts", "owners", "aliases"):
        for path in document.table(key).data:
            if path_fault(path):
                raise document.error(key, f"holds a path that leaves the prefix: {path[:80]!r}")
    for path, target in document.texts_by_key("links").items():
        # After a link to a folder, `..` does not lead where the text suggests.
        plain = target == posixpath.normpath(target)
        if not (plain and link_destination(path, target)):
            raise document.error("links", f"holds a target that leaves the prefix: {target[:80]!r}")


def _read_wheel(row: Table) -> Wheel:
    return Wheel(
        component=row.text("component"),
        name=row.text("name", _FILE_NAME),
        version=row.text("version"),
        filename=row.text("filename", _FILE_NAME),
        sha256=row.text("sha256", _DIGEST),
        size=row.get("size", int),
        payload=row.text("payload", _DIGEST),
        unpacked_size=row.get("unpacked_size", int),
        libraries=row.texts("libraries"),
        glibc=row.optional_text("glibc"),
        packaging=cast(Packaging, row.optional_text("packaging", _PACKAGING) or "wheel"),
        channel=row.optional_text("channel"),
        driver_branches=row.texts("driver_branches"),
    )


def _wheel_to_json(wheel: Wheel) -> dict[str, Any]:
    return {
        "component": wheel.component,
        "name": wheel.name,
        "version": wheel.version,
        "filename": wheel.filename,
        "sha256": wheel.sha256,
        "size": wheel.size,
        "payload": wheel.payload,
        "unpacked_size": wheel.unpacked_size,
        "libraries": wheel.libraries,
        "glibc": wheel.glibc,
        "packaging": wheel.packaging,
        "channel": wheel.channel,
        "driver_branches": wheel.driver_branches,
    }


def save(environment: Environment, folder: Path) -> None:
    write_text(folder / RECORD, to_text(environment), mode=0o444)


def to_text(environment: Environment) -> str:
    """`cut_files` and `shells.CUT_FILE_CHECK` read `files` by its lines, as `indent=1` has them."""
    plan, support = environment.plan, environment.plan.support
    document = {
        "version": _VERSION,
        "name": environment.name,
        "kind": plan.kind,
        "family": plan.family,
        "cuda": plan.cuda,
        "platform": plan.platform,
        "support": {
            "min_driver": support.min_driver,
            "archs": support.archs,
            "glibc": support.glibc,
        },
        "aliases": dict(plan.aliases),
        "usual": plan.usual,
        "wheels": [_wheel_to_json(wheel) for wheel in plan.wheels],
        "owners": environment.owners,
        "texts": environment.texts,
        "links": environment.links,
    }
    # With `indent`, `json` takes ten times as long.
    lines = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in document.items())
    files = ",\n".join(
        f'  {json.dumps(path)}: {{\n   "sha256": {json.dumps(file.sha256)},\n'
        f'   "size": {file.size},\n   "executable": {str(file.executable).lower()},\n'
        f'   "mtime_ns": {file.mtime_ns}\n  }}'
        for path, file in environment.files.items()
    )
    return f'{{\n{lines} "files": {{\n{files}\n }}\n}}\n'


def changed_files(environment: Environment) -> list[str]:
    """Damaged files and links, as far as sizes and times show. `verify` hashes them all."""
    return [damage.path for damage in inspect(environment, deep=False)]
