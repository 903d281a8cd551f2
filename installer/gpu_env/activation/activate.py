"""`activate` and `run`: choose an environment, then give its shell code."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gpu_env.activation.auto import choose
from gpu_env.activation.default_fit import warning_for
from gpu_env.activation.formats import FORMATS
from gpu_env.compat import rules as compat
from gpu_env.compat.choice import USED, choose_driver, has_compat
from gpu_env.host.detect import detect_host
from gpu_env.model.environment import Environment
from gpu_env.model.errors import GpuEnvError, InputError
from gpu_env.model.reporter import Reporter
from gpu_env.model.steps import Say, ours
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.model.wording import listed
from gpu_env.prefix import sites
from gpu_env.prefix.generations import is_removed
from gpu_env.prefix.locate import default, is_auto, locate, usable
from gpu_env.prefix.record import load
from gpu_env.prefix.registry import home, never_finished, registered
from gpu_env.prefix.shells import SHELLS, activation_code
from gpu_env.prefix.shells.windows import CHANGING
from gpu_env.prefix.variables import activated, assignments_of, left
from gpu_env.system.native import places, processes
from gpu_env.system.prefixes import is_environment
from gpu_env.system.shells import calling_shell

_SERVED = {LINUX: (*SHELLS, "powershell", *FORMATS), WINDOWS: (*CHANGING, "github")}


def select(reference: str | None, reporter: Reporter) -> str:
    """The prefix for `--env`, where `auto` is the best fit for this node."""
    return usable(_chosen(reference, reporter))


def _chosen(reference: str | None, reporter: Reporter) -> str:
    if not is_auto(reference):
        prefix = locate(reference)
        if misfit := warning_for(reference, prefix):
            reporter.warn(misfit)
        return prefix
    environments = [*load_of_sites(reporter), *load_installed(reporter)]
    if not environments:
        raise InputError(
            "there is no environment to choose among",
            cause=f"none that can be read is installed in {home()}",
            hint=(*ours("install"), Say("or set GPU_ENV_HOME to the shared one")),
        )
    host = detect_host()
    for warning in host.warnings:
        reporter.warn(warning)
    if not host.gpus:
        prefix = default() if is_auto(None) else locate(None)
        reporter.warn(f"found no working NVIDIA GPU here, so auto takes the default, {prefix}")
        return prefix
    environment, note = choose(
        [as_on_this_node(environment, reporter) for environment in environments], host
    )
    if note:
        reporter.warn(note)
    return str(environment.prefix)


def as_on_this_node(environment: Environment, reporter: Reporter) -> Environment:
    """A forward-compatibility driver counts only where it starts."""
    prefix = str(environment.prefix)
    if not has_compat(prefix) or (choice := choose_driver(prefix, os.environ)).state == USED:
        return environment
    if choice.warning:
        reporter.warn(choice.warning)
    return replace(environment, plan=compat.left_out(environment.plan))


def load_installed(reporter: Reporter) -> list[Environment]:
    """Those that can be read, oldest first, each under the name that it has in this home."""
    return _load_each(registered(), reporter)


def load_of_sites(reporter: Reporter) -> list[Environment]:
    return _load_each(sites.named(sites.usable(reporter)), reporter)


def _load_each(prefixes: Mapping[str, str], reporter: Reporter) -> list[Environment]:
    environments = []
    for name, prefix in prefixes.items():
        if not is_environment(prefix):
            if not (never_finished(prefix) or is_removed(Path(prefix))):
                reporter.warn(f"{name} is left out: {prefix} cannot be reached")
            continue
        try:
            environments.append(replace(load(Path(prefix)), name=name))
        except GpuEnvError as error:
            reporter.warn(f"{name} is left out: {error.cause}; {error.hint}")
    return environments


def shell_code(prefix: str, shell: str | None) -> bytes:
    shell, root = _served(shell), places.contents(prefix)
    if shell in FORMATS:
        return FORMATS[shell](root, os.environ).encode(errors="surrogateescape")
    if shell not in CHANGING:
        return os.fsencode(activation_code(shell, root, assignments_of(root)))
    root = places.in_ascii(root) if shell == "cmd" else root  # It has no escapes.
    changes = CHANGING[shell].changes(os.environ, activated(root, os.environ))
    return _encoded([*changes, *CHANGING[shell].helpers()])


def undoing_code(shell: str | None) -> bytes:
    if (shell := _served(shell)) not in CHANGING:
        cause = "it is for PowerShell and cmd"
        raise InputError(f"cannot undo for {shell}", cause=cause, hint="run `gpu_env_deactivate`")
    # PowerShell's Invoke-Expression refuses an empty text, but not a blank line.
    return _encoded(CHANGING[shell].changes(os.environ, left(os.environ)) or [""])


def _served(shell: str | None) -> str:
    if (shell := shell or calling_shell()) not in _SERVED[SYSTEM]:
        raise InputError(
            f"activation for {shell} is not available on {SYSTEM.title()}",
            cause=f"there it serves {listed(_SERVED[SYSTEM])}",
            hint="start that shell inside the environment, with `gpu-env run -- SHELL`",
        )
    return shell


def _encoded(lines: list[str]) -> bytes:
    try:
        return processes.shell_bytes("".join(line + os.linesep for line in lines))
    except UnicodeEncodeError as error:
        raise InputError(
            "cannot write the environment's path for this console",
            cause=f"its code page lacks {error.object[error.start]!a}",
            hint="run `chcp 65001` first, or start a shell inside with `gpu-env run -- cmd`",
        ) from error
