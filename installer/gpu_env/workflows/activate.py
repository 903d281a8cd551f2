"""`activate` and `run`: choose an environment, then give its shell code."""

import os
from pathlib import Path

from gpu_env.cluster.environ import settings_of
from gpu_env.host.detect import detect_host
from gpu_env.model.reporter import Reporter
from gpu_env.prefix.locate import installed, locate
from gpu_env.prefix.record import load
from gpu_env.pure.activation_auto import choose
from gpu_env.pure.shells import SHELLS, activation_code


def select(reference: str | None, reporter: Reporter) -> str:
    """The prefix for `--env`, where `auto` is the best fit for this node."""
    if (reference or os.environ.get("GPU_ENV")) != "auto":
        return locate(reference)
    prefixes = list(installed().values())
    host = detect_host()
    for warning in host.warnings:
        reporter.warn(warning)
    if host.gpus and host.driver and prefixes:
        environment, note = choose([load(Path(prefix)) for prefix in prefixes], host)
        if note:
            reporter.warn(note)
        return str(environment.prefix)
    default = prefixes[-1] if prefixes and os.environ.get("GPU_ENV") == "auto" else locate(None)
    reporter.warn(f"found no working NVIDIA GPU on this node, so it takes the default, {default}")
    return default


def shell_code(prefix: str, shell: str | None) -> str:
    return activation_code(shell or _calling_shell(), prefix, settings_of(prefix))


def _calling_shell() -> str:
    """The parent process comes first, since $SHELL names only the login shell."""
    for path in (os.path.realpath(f"/proc/{os.getppid()}/exe"), os.environ.get("SHELL", "")):
        name = os.path.basename(path).partition("-")[0]
        if name in SHELLS:
            return name
        if name in ("dash", "ksh"):
            break
    return "sh"
