"""What the other processes on this machine have loaded."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpu_env.system.neighbour import Neighbour
from gpu_env.system.windows.processes import mapped_files


def neighbours() -> Iterator[Neighbour]:
    """The other processes that we may look at."""
    import psutil

    ancestors = {parent.pid for parent in psutil.Process().parents()}
    for process in psutil.process_iter():
        if process.pid == os.getpid():
            continue
        with suppress(OSError, psutil.Error):
            yield Neighbour(
                process.pid,
                process.name(),
                process.cmdline(),
                process.environ(),
                process.cwd(),
                mapped_files(str(process.pid)),
                set(),
                process.pid in ancestors,
            )


def files_in_use() -> set[str]:
    return {path for process in neighbours() for path in process.mapped}


def colleague(shared: Path, until: float) -> int | None:
    """None needs guessing at: Windows refuses to delete what anyone has loaded."""
    return None
