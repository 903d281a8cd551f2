"""The one way to run a process that may hang: nvidia-smi, Slurm's commands, or vendor code."""

import errno
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpu_env.model.prefix_paths import is_path
from gpu_env.system import limits
from gpu_env.system.native import handover, running


@dataclass(frozen=True)
class Finished:
    code: int | None
    """None where we had to end it."""
    out: str
    err: str


def find_program(name: str, path: str | None = None) -> str | None:
    """For one that the user did not name: a stray `:` in PATH must not lead to a checkout's."""
    folders = os.get_exec_path() if path is None else path.split(os.pathsep)
    absolute = os.pathsep.join(filter(os.path.isabs, folders))
    return handover.which(name, {"PATH": absolute}) if absolute else None


def run_program(
    command: Sequence[str],
    timeout: float,
    stop: threading.Event | None = None,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
) -> Finished:
    """Run it until it ends, the time is up or `stop` is set, and keep what it had printed."""
    program = (
        command[0] if is_path(command[0]) else find_program(command[0], (env or {}).get("PATH"))
    )
    if program is None:
        return Finished(127, "", f"{command[0]}: {os.strerror(errno.ENOENT)}")
    try:
        process = running.Process([program, *command[1:]], own_session=True, env=env, cwd=cwd)
    except OSError as error:
        if limits.is_refusal(error):
            raise
        return Finished(127, "", f"{command[0]}: {error.strerror}")
    code, out, err = process.finish(timeout, stop)
    return Finished(code, out.decode(errors="replace"), err.decode(errors="replace"))
