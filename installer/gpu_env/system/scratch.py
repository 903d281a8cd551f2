"""A private folder that does not outlive this process, even after SIGKILL."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gpu_env.system.native import running


@contextmanager
def private_folder() -> Iterator[Path]:
    """A child waits for the end of a pipe that only we hold, and then deletes the folder."""
    with TemporaryDirectory(prefix="gpu-env-", ignore_cleanup_errors=True) as folder:
        command = [*running.CLEANER, folder]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ):
            yield Path(folder)
