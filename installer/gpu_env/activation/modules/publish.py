"""`module`: write the modulefiles of some environments."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpu_env.activation import owned
from gpu_env.activation.activate import load_installed
from gpu_env.activation.modules.audience import barrier
from gpu_env.activation.modules.modulefiles import GUARDS, LUA, TCL, modulefiles
from gpu_env.activation.modules.naming import OWN_NAMING, Naming
from gpu_env.activation.modules.published import published
from gpu_env.model.environment import Environment
from gpu_env.model.errors import InputError
from gpu_env.model.reporter import Reporter
from gpu_env.model.steps import Say, ours
from gpu_env.model.wording import listed
from gpu_env.prefix import default_file, use_records
from gpu_env.prefix.generations import real_prefix
from gpu_env.prefix.names import check_name
from gpu_env.prefix.record import open_environment
from gpu_env.prefix.registry import home

_BREAKS_TCSH = "!{["


@dataclass(frozen=True)
class Choices:
    default: str | None = None
    chosen: tuple[str, ...] = ()
    """Names or prefixes. With none, all that are installed."""
    naming: Naming = OWN_NAMING
    without: tuple[str, ...] = ()
    """Real prefixes."""


def write_modules(
    folder: Path, choices: Choices, reporter: Reporter, *, is_following: bool = False
) -> tuple[list[Path], list[Path], str]:
    """Returns the files written, the stale files removed, and the default's name.

    When it `is_following` the home, what the choices name may be gone.
    """
    naming, default = choices.naming, choices.default
    environments = _published(folder, choices, reporter, is_following)
    if default and default not in environments and not is_following:
        raise InputError(
            f"cannot make {default} the default",
            cause="no environment with a module has that name",
            hint=f"choose among: {listed(environments) or 'none yet'}",
        )
    every = list(environments.values())
    named = [name for name in (default, default_file.read(home())) if name in environments]
    default = next(filter(None, named), most_complete(every).name if every else "")
    texts = modulefiles(every, environments[default], naming) if default else {}
    # Modules written from another GPU_ENV_HOME are not stale, although this one lacks them.
    stamp = f"{owned.STAMP} Home {hashlib.sha256(os.fsencode(home())).hexdigest()[:12]}."
    files = {folder / path: text.replace(owned.STAMP, stamp, 1) for path, text in texts.items()}
    present = [path for form in (LUA, TCL, GUARDS) for path in sorted((folder / form).glob("*/*"))]
    readable = (path for path in present if path not in files and os.access(path, os.R_OK))
    stale = [
        path for path in filter(owned.is_ours, readable) if stamp.encode() in path.read_bytes()
    ]
    if not (files or stale or is_following):
        raise InputError(
            "there are no modulefiles to write",
            cause="no environment that can have one is installed",
            hint=(
                *ours("install"),
                Say(
                    "or name a site's with --env, or set GPU_ENV_HOME to where the environments are"
                ),
            ),
        )
    owned.write_all(files)
    for path in stale:
        path.unlink(missing_ok=True)
    record_modules(folder, reporter)
    return sorted(files), stale, default


def most_complete(environments: Sequence[Environment]) -> Environment:
    """Of several, the last."""
    return min(reversed(environments), key=lambda environment: len(environment.plan.lacking))


def record_modules(folder: Path, reporter: Reporter) -> None:
    prefixes = {prefix for module in published(folder) for prefix in module.prefixes}
    use_records.record(use_records.MODULES, folder, prefixes, reporter)


def _offered(choices: Choices, reporter: Reporter, is_following: bool) -> list[Environment]:
    environments = [] if choices.chosen else load_installed(reporter)
    for reference in dict.fromkeys(choices.chosen):
        try:
            environments.append(_named(reference))
        except InputError:
            if not is_following:
                raise
    return [e for e in environments if real_prefix(str(e.prefix)) not in choices.without]


def _published(
    folder: Path, choices: Choices, reporter: Reporter, is_following: bool
) -> dict[str, Environment]:
    chosen, naming = choices.chosen, choices.naming
    environments: dict[str, Environment] = {}
    versions: dict[str, Environment] = {}
    for environment in _offered(choices, reporter, is_following):
        name, version = environment.name, naming.version(environment)
        if reason := _unfit(environment, version):
            reporter.warn(f"{name} gets no module: {reason}; `gpu-env activate` still serves it")
            continue
        if closed := barrier(environment.prefix, folder):
            what = "has a module, but" if chosen else "gets no module, as"
            reporter.warn(f"{name} {what} others may not read {closed}")
            if not chosen:
                continue
        if marks := [repr(mark) for mark in _BREAKS_TCSH if mark in str(environment.prefix)]:
            reporter.warn(f"{name}'s module may not load in tcsh: its path holds {listed(marks)}")
        if (other := versions.setdefault(version, environment)).prefix != environment.prefix:
            if is_following:
                reporter.warn(f"{name} gets no module: {other.name} is {naming.family}/{version}")
                continue
            raise InputError(
                f"cannot write {naming.family}/{version}",
                cause=f"both {other.prefix} and {environment.prefix} would have that name",
                hint="choose one of them with --env, or put {name} in --name",
            )
        environments[name] = environment
    return environments


def _named(reference: str) -> Environment:
    environment = open_environment(reference)
    named = environment if os.sep in reference else replace(environment, name=reference)
    check_name(named.name)
    return named


def _unfit(environment: Environment, version: str) -> str | None:
    if version in ("default", "auto"):
        return "module systems reserve that name"
    # A module system prints code for the shell to run, and leaves a line break in it unquoted.
    if not str(environment.prefix).isprintable():
        return "its path holds a character that cannot be printed"
    return None
