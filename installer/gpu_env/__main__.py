"""The `gpu-env` program."""

import sys


def main() -> None:
    from gpu_env.cli.main import run_command_line

    sys.exit(run_command_line(sys.argv[1:]))


if __name__ == "__main__":
    main()
