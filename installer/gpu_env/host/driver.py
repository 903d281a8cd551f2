"""Asking NVIDIA's driver library, from a safe distance."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gpu_env.host import libcuda
from gpu_env.host.kernel import module_version
from gpu_env.model.driver import DriverProbe
from gpu_env.model.errors import InputError
from gpu_env.system import child
from gpu_env.system.native import loader
from gpu_env.vendors.nvidia import driver_files

TIMEOUT_VARIABLE = "GPU_ENV_DRIVER_TIMEOUT"
_DEFAULT_TIMEOUT = "10"
# WSL2 and Jetson call the file libcuda.so.1.1, which is no driver version.
_VERSIONED_NAME = re.compile(r"\.so\.([0-9]{3,4}(?:\.[0-9]+){1,2})$")


def driver_timeout() -> float:
    """How many seconds the driver, or nvidia-smi, gets to answer."""
    text = os.environ.get(TIMEOUT_VARIABLE) or _DEFAULT_TIMEOUT
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", text) or not float(text):
        raise InputError(
            f"cannot use {TIMEOUT_VARIABLE}={text}",
            cause="it is not a number of seconds above 0",
            hint=f"unset it, or write it as {TIMEOUT_VARIABLE}=60",
        )
    return float(text)


def probe_driver(
    soname: str = driver_files.LIBCUDA,
    env: Mapping[str, str] | None = None,
    *,
    root: Path = Path("/"),
    must_start: bool = True,
) -> DriverProbe:
    """Load the library as a program would, in a child. `env` replaces the whole environment.

    Unless it `must_start`, the probe may have no status, and its devices in another order.
    """
    kernel_version = module_version(root)
    if error := loader.not_found(soname, os.environ if env is None else env):
        return DriverProbe(soname, load_error=error, kernel_version=kernel_version)

    timeout = driver_timeout()
    if must_start or not kernel_version:
        outcome = child.call(libcuda.ask, soname, timeout=timeout, env=env)
    else:
        request = soname, kernel_version
        outcome = child.call(libcuda.ask_without_starting, request, timeout=timeout, env=env)
    probe = outcome.replies[-1] if outcome.replies else DriverProbe(soname)
    named = _VERSIONED_NAME.search(os.path.realpath(probe.library)) if probe.library else None
    return replace(
        probe,
        library_version=named[1] if named else None,
        kernel_version=kernel_version,
        failure=outcome.failure,
        signal=outcome.signal,
        timed_out=outcome.timed_out,
    )
