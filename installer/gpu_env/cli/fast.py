"""The usual forms of `gpu-env run` and `exec`, started before click is imported.

Job scripts call it once for each task, and importing click would treble its cost.
"""

import sys

from gpu_env.activation.default_fit import warning_for
from gpu_env.activation.launch import launch
from gpu_env.model.errors import GpuEnvError
from gpu_env.prefix.locate import locate


def try_run(arguments: list[str]) -> None:
    """Exec the command, or return and leave the help or the error to the full command line."""
    reference: str | None
    match arguments:
        case ["--env", reference, *rest]:
            pass
        case [option, *rest] if option.startswith("--env="):
            reference = option.removeprefix("--env=")
        case _:
            reference, rest = None, arguments
    if rest[:1] == ["--"]:
        rest = rest[1:]
    if not rest or rest[0].startswith("-"):
        return
    try:
        prefix = locate(reference)
        if sys.stderr and (warning := warning_for(reference, prefix)):
            print(f"warning: {warning}", file=sys.stderr, flush=True)
        launch(prefix, rest)
    except (GpuEnvError, OSError):
        return


def try_exec(arguments: list[str]) -> None:
    """Exec the command if an earlier `exec` has prepared for it."""
    from gpu_env.activation.memo import Memo

    at = arguments.index("--") if "--" in arguments and arguments[0].startswith("-") else -1
    options, command = arguments[: max(at, 0)], arguments[at + 1 :]
    try:
        if command and (start := Memo(options, command).recall()):
            for warning in start.warnings if sys.stderr else []:
                print(f"warning: {warning}", file=sys.stderr, flush=True)
            start.launch(command)
    except (GpuEnvError, OSError):
        return
