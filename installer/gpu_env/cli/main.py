"""The command group, and the one place where errors become messages and exit codes."""

import errno
import importlib
import os
import pkgutil
import sys
from contextlib import suppress
from functools import partial
from types import ModuleType

import click

from gpu_env.cli import commands, output
from gpu_env.cli.sections import Section
from gpu_env.model import dialects
from gpu_env.model.errors import GpuEnvError, IncompleteInstallation, InputError
from gpu_env.model.steps import with_texts
from gpu_env.model.steps_json import step_to_json
from gpu_env.model.systems import require
from gpu_env.model.wording import is_url
from gpu_env.system import limits
from gpu_env.system.shells import calling_shell

_INTERRUPTED = 130
_NO_ROOM = "free some space or run `gpu-env gc`, or move to another disk with GPU_ENV_HOME"
_NO_RIGHT = "choose a place that you may write to; GPU_ENV_HOME moves gpu-env's own folder"
_HINTS = {
    errno.ENOSPC: _NO_ROOM,
    errno.EDQUOT: _NO_ROOM,
    errno.EACCES: _NO_RIGHT,
    errno.EPERM: _NO_RIGHT,
    errno.EROFS: _NO_RIGHT,
}


class _LazyGroup(click.Group):
    """Every module in `commands` is a command, imported when it is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = _module(cmd_name).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        modules = {name: _module(name) for name in self.list_commands(ctx)}
        width = max(map(len, modules))
        for section in Section:
            rows = [
                (name.ljust(width), module.command.get_short_help_str(limit=sys.maxsize))
                for name, module in modules.items()
                if section is module.SECTION
            ]
            with formatter.section(section):
                formatter.write_dl(rows)


def _module(command_name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{command_name}")


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gpu-env", message="gpu-env %(version)s")
def group() -> None:
    """Install a CUDA and cuDNN runtime without root, and test it on the GPU.

    Start with `gpu-env install`. It makes an environment: a folder with the libraries of one CUDA
    release. Then use that with `gpu-env run -- COMMAND`.

    `gpu-env COMMAND --help` lists a command's options.
    """


def run_command_line(arguments: list[str]) -> int:
    """Run one command. A command returns its exit code, or None for 0."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    dialects.write_for(calling_shell)
    try:
        require(next(iter(own), ""))
        code = group.main(arguments, prog_name="gpu-env", standalone_mode=False)
        return int(code or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return InputError.exit_code
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("GPU_ENV_DEBUG"):
            raise
        failure = _explain(error)
        _hide_urls(failure, arguments)
        print(f"error: {failure}", file=sys.stderr)
        if "--json" in own:
            details = {"message": failure.message, "cause": failure.cause, "hint": failure.hint}
            more = {"steps": list(map(step_to_json, failure.steps)), "exit_code": failure.exit_code}
            with suppress(OSError):  # The failure may be that the output cannot be written.
                output.print_json({"error": {**details, **more}})
        return failure.exit_code


def _hide_urls(failure: GpuEnvError, arguments: list[str]) -> None:
    """A message about a wrong argument repeats it, perhaps as a path and so with one slash."""
    for word in arguments:
        if url := next(filter(is_url, (word, word.partition("=")[2])), None):
            hide = partial(_without_secrets, url)
            failure.message, failure.cause = hide(failure.message), hide(failure.cause)
            failure.hint = tuple(with_texts(step, hide) for step in failure.steps)


def _without_secrets(url: str, text: str) -> str:
    from gpu_env.fetch.urls import shown

    return text.replace(url, shown(url)).replace(os.path.normpath(url), shown(url))


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _explain(error: BaseException) -> GpuEnvError:
    match error:
        case GpuEnvError():
            return error
        case click.UsageError():
            command = error.ctx.command_path if error.ctx else "gpu-env"
            return InputError(
                "wrong usage", cause=error.format_message(), hint=f"see `{command} --help`"
            )
        case click.Abort() | KeyboardInterrupt():
            stopped = GpuEnvError(
                "interrupted",
                cause="Ctrl-C was pressed",
                hint="run the same command again; downloads go on from what was saved",
            )
            stopped.exit_code = _INTERRUPTED
            return stopped
        case _ if (limit := limits.behind(_described(error))) or limits.is_refusal(error):
            return GpuEnvError(
                f"stopped by {limit or 'a limit on memory or processes, of this job or machine'}",
                cause=_described(error),
                hint=limits.HINT,
            )
        case ImportError():
            return IncompleteInstallation(str(error))
        case OSError(filename=str(path)) if os.sep == "\\" and '"' in path:
            cause = "a backslash before a closing quote makes that quote part of the word"
            return InputError(f"cannot use {path}", cause=cause, hint="drop the last backslash")
        case OSError():
            return GpuEnvError(
                f"cannot use {error.filename}" if error.filename else "the system refused the work",
                cause=error.strerror or str(error),
                hint=_HINTS.get(error.errno or 0, "fix that, then run the same command again"),
            )
    return GpuEnvError(
        "gpu-env has a bug",
        cause=_described(error),
        hint="run the same command with GPU_ENV_DEBUG=1, and report the traceback",
    )
