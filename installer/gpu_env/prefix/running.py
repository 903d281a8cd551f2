"""Which of the processes that we may look at are jobs in a prefix, loaded libraries or not."""

import os
from collections.abc import Collection, Iterable
from itertools import pairwise

from gpu_env.model.prefix_paths import ACTIVE, is_inside, is_path
from gpu_env.system.native import handover, places
from gpu_env.system.neighbour import Neighbour
from gpu_env.system.venvs import venv_around

_SESSION_PROGRAMS = {"tmux", "screen", "SCREEN", "ssh-agent", "gpg-agent"}


def is_bystander(process: Neighbour) -> bool:
    """Whether it has an environment's variables only because the user's shell has them."""
    program, *arguments = process.arguments or [""]
    name = places.program_name(program).removeprefix("-")
    if name in handover.SHELLS and all(word.startswith("-") for word in arguments):
        return True  # It has no script and no command, so it waits for the user.
    is_gpu_env = arguments[:1] and places.program_name(arguments[0]) == "gpu-env"
    is_module = ("-m", "gpu_env") in pairwise(arguments[:4])
    return bool(process.is_with_us or name in _SESSION_PROGRAMS or is_gpu_env or is_module)


def entered_prefixes(process: Neighbour) -> set[str]:
    """A module or a link sets GPU_ENV too, but a user may set that alone, to choose a default."""
    if active := process.environ.get(ACTIVE):
        return {active}
    chosen = process.environ.get("GPU_ENV", "")
    is_entered = f"{chosen}/lib" in process.environ.get("LD_LIBRARY_PATH", "").split(":")
    return {chosen} if chosen and is_entered else set()


def venv_of(process: Neighbour) -> str | None:
    """That of a Python whose link counts, since no environment is active."""
    program = next(iter(process.arguments), "")
    if ACTIVE in process.environ or not places.program_name(program).startswith(("python", "pypy")):
        return None
    if not is_path(program):
        program = handover.which(program, process.environ) or ""
    return venv_around(os.path.abspath(os.path.join(process.folder, program))) if program else None


def any_inside(paths: Collection[str], folders: Iterable[str]) -> bool:
    return any(is_inside(path, folder) for folder in folders for path in paths)
