"""Standing in for another program, since Windows cannot become one."""

import errno
import os

from gpu_env.system.windows.places import spellings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn


SHELLS = ("cmd", "powershell", "pwsh", "bash", "sh")
SHELL_SYNTAX = "cmd /c ..."
NO_PROGRAM_HINT = "name a script's interpreter before it, as in `python train.py`"
_NO_DIALOGS = 0x8003


def initial_environ() -> dict[str, str]:
    """Windows keeps no copy of the variables that a process was started with."""
    return dict(os.environ)


def inherited_environ() -> dict[str, str]:
    return dict(os.environ)


def crash_quietly() -> None:
    """A dialog about a crash or a missing library would wait for a click."""
    from gpu_env.system.windows import api

    api.call("SetErrorMode", _NO_DIALOGS)


def which(name: str, environ: "Mapping[str, str]") -> str | None:
    """As in PowerShell, a bare name is not looked for in the working folder."""
    listed = (folder.strip('"') for folder in environ.get("PATH", "").split(";"))
    folders = [""] if os.path.dirname(name) else list(filter(None, listed))
    paths = (os.path.join(folder, file) for folder in folders for file in spellings(name))
    return next(map(os.path.normpath, filter(os.path.isfile, paths)), None)


def command_line(command: "Sequence[str]") -> "str | Sequence[str]":
    """Windows hands a batch file's arguments to cmd, which would run an `&` among them."""
    if not command[0].lower().endswith((".bat", ".cmd")):
        return command
    from gpu_env.model.dialects import DIALECTS

    if any(set(word) & set("\r\n") for word in command):
        raise OSError(errno.EINVAL, "A batch file's argument cannot hold a line break")
    cmd = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    return f'"{cmd}" /d /v:off /s /c "{DIALECTS["cmd"].command(command)}"'


def become(command: "Sequence[str]", environ: "Mapping[str, str]") -> "NoReturn":
    """Wait for it, and end with its exit code. It gets Ctrl-C, and ends if we are killed."""
    import signal
    import subprocess

    from gpu_env.system.windows.jobs import Job

    if not (program := which(command[0], environ)):
        is_script = os.path.isfile(command[0]) and not which(os.path.abspath(command[0]), environ)
        number = errno.ENOEXEC if is_script else errno.ENOENT
        raise OSError(number, os.strerror(number))
    process = subprocess.Popen(command_line([program, *command[1:]]), env=environ, close_fds=False)
    for key in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(key, signal.SIG_IGN)
    Job(process, with_children=False)
    code = process.wait()
    os._exit(code - (code >> 31 << 32))  # It takes a signed number.
