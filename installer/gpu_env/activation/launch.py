"""Become a program inside a prefix."""

import errno
import os
import sys

from gpu_env.activation.own_folders import own_folders
from gpu_env.model.errors import GpuEnvError, our_command
from gpu_env.model.prefix_paths import is_path
from gpu_env.model.systems import LIBRARY_PATH
from gpu_env.prefix.locate import usable
from gpu_env.prefix.startup._gpu_env.own import own_first, prefixes_on
from gpu_env.prefix.variables import activated
from gpu_env.system.native import handover

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn

    from gpu_env.model.steps import Remedy

BUILD_PATHS = ("CPATH", "LIBRARY_PATH", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH")
CACHES = {"pip": "PIP_CACHE_DIR", "uv": "UV_CACHE_DIR"}
_NOT_RUNNABLE, _NOT_FOUND = 126, 127  # As in a shell.


def launch(
    prefix: str | None,
    command: "Sequence[str]",
    first: str | None = None,
    variables: "Mapping[str, str] | None" = None,
) -> "NoReturn":
    """`first` is a folder that comes before all others on the library path."""
    environ = environ_for(prefix and usable(prefix), command, first, variables)
    try:
        handover.become(command, environ)
    except OSError as error:
        raise _explain(command[0], error, environ) from error


def environ_for(
    prefix: str | None,
    command: "Sequence[str]",
    first: str | None,
    variables: "Mapping[str, str] | None" = None,
) -> dict[str, str]:
    """The variables under which the prefix gives a command only what it lacks."""
    environ = handover.inherited_environ()
    if prefix:
        environ = activated(prefix, environ, _warn)
    if prefixes := prefixes_on(environ):
        environ = own_first(environ, own_folders(prefixes[0], command, environ))
    if first:
        folders = (first, environ.get(LIBRARY_PATH))
        environ[LIBRARY_PATH] = os.pathsep.join(filter(None, folders))
    for name, value in (variables or {}).items():
        _set_for_build(environ, name, value)
    return environ


def _set_for_build(environ: dict[str, str], name: str, value: str) -> None:
    """A list gains the value, and a cache moves to a folder in it. Else the user's value stays."""
    if not environ.get(name) or name in CACHES.values():
        environ[name] = value
    elif name in BUILD_PATHS:
        environ[name] = f"{value}:{environ[name]}"
    elif name == "LDFLAGS":
        environ[name] += f" {value}"


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr, flush=True)


def _explain(program: str, error: OSError, environ: "Mapping[str, str]") -> GpuEnvError:
    from gpu_env.vendors.nvidia.toolkit_files import holders

    hint: Remedy
    code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    if code == _NOT_RUNNABLE:
        cause = error.strerror or str(error)
        hint = "check that it is a program, and that you may run it (`chmod +x`)"
        if error.errno == errno.ENOEXEC:
            hint = handover.NO_PROGRAM_HINT
    elif handover.which(program, environ):
        cause = "the interpreter that it names does not exist"
        hint = "check its `#!` line, which Windows line endings also break"
    else:
        cause = "there is no such file" if is_path(program) else "no folder on PATH holds it"
        shell = f"gpu-env run -- {handover.SHELL_SYNTAX}"
        hint = f"check the spelling; for a shell's own syntax, use `{shell}`"
        for component in list(holders(f"bin/{program}").values())[:1]:
            hint = our_command("install", "--with", component, when="to add it to the environment,")
        if not is_path(program) and handover.which(here := os.path.join(".", program), environ):
            hint = f"for the one in this folder, write {here}"
    failure = GpuEnvError(f"cannot run {program!r}", cause=cause, hint=hint)
    failure.exit_code = code
    return failure
