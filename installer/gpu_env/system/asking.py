"""Running a tool that may first install gigabytes, while the user watches."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from gpu_env.system import limits


def run_beside(command: Sequence[str]) -> int:
    """Run it with its output on our standard error."""
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False
    ).returncode


@contextmanager
def first_answer(
    command: Sequence[str], mark: str, env: Mapping[str, str], cwd: str, *, hold: bool
) -> Iterator[str | None]:
    """The rest of the first line that starts with `mark`, or None where the tool prints none.

    With `hold`, its input stays open until the block ends. It never reads the user's input.
    """
    stdin = subprocess.PIPE if hold else subprocess.DEVNULL
    try:
        process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, env=env, cwd=cwd)
    except OSError as error:
        if limits.is_refusal(error):
            raise
        yield None
        return
    with process:
        assert process.stdout
        lines = map(os.fsdecode, process.stdout)
        yield next((line.removeprefix(mark) for line in lines if line.startswith(mark)), None)
        process.communicate()
