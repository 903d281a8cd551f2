"""The `gpu-env` program."""

import os
import sys


def main() -> None:
    if "_gpu_env_link" in sys.modules:
        _undo_link()
    if sys.argv[1:2] == ["run"]:
        from gpu_env.cli.fast import try_run

        try_run(sys.argv[2:])
    elif sys.argv[1:2] == ["exec"]:
        from gpu_env.cli.fast import try_exec

        try_exec(sys.argv[2:])

    import gc

    gc.set_threshold(100_000)  # A command is short, and makes few cycles.

    from gpu_env.cli.main import run_command_line
    from gpu_env.system.native import processes
    from gpu_env.system.streams import fill_closed_streams

    fill_closed_streams()
    processes.prepare_streams()
    try:
        code = run_command_line(sys.argv[1:])
    finally:
        processes.die_on_interrupt()
    gc.freeze()  # Spares Python a last search through every object.
    sys.exit(code)


def _undo_link() -> None:
    """Our own venv's link cannot tell that we are gpu-env where we run under another name."""
    from gpu_env.system.native import handover

    initial = handover.initial_environ()
    if os.environ.get("GPU_ENV") != initial.get("GPU_ENV"):
        os.environ.clear()
        os.environ.update(initial)


if __name__ == "__main__":
    if __spec__ and not sys.flags.safe_path:
        del sys.path[0]  # `python -m` has put the working folder there, with any click.py in it.
    main()
