"""Run CUDA or OpenCL code in a child that has its own variables and a time limit."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from gpu_env.host.driver import TIMEOUT_VARIABLE, driver_timeout
from gpu_env.model.opencl import LIST_VARIABLE, THE_LOADER
from gpu_env.model.steps import Remedy, Set, Steps, lead, otherwise, steps_of
from gpu_env.system import child
from gpu_env.system.child import Argument, Outcome, Reply
from gpu_env.system.disk import scratch_parent

_OPENCL_CACHES = ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
"""A cached kernel would hide a broken compiler, and the home may be read-only."""


def call(
    function: Callable[[Argument], Iterator[Reply]],
    argument: Argument,
    *,
    env: Mapping[str, str],
    patience: int,
) -> Outcome[Reply]:
    """Run the function for at most `patience` times the driver's time limit."""
    env = {**env, "OPENBLAS_NUM_THREADS": "1"}
    return child.call(function, argument, timeout=patience * driver_timeout(), env=env)


def call_opencl(
    function: Callable[[Argument], Iterator[Reply]],
    argument: Argument,
    *,
    library: str | None,
    patience: int = 2,
    environ: Mapping[str, str] = os.environ,
) -> Outcome[Reply]:
    """The child sees this one OpenCL driver, or with None every one, and leaves no file behind."""
    # PoCL loads its kernels from the cache, which must therefore allow programs.
    with tempfile.TemporaryDirectory(
        prefix="gpu-env-", dir=scratch_parent(), ignore_cleanup_errors=True
    ) as scratch:
        env = {**environ, "PYOPENCL_NO_CACHE": "1"} | dict.fromkeys(_OPENCL_CACHES, scratch)
        if library and library != THE_LOADER:
            Path(scratch, "only.icd").write_bytes(os.fsencode(library) + b"\n")
            env["OCL_ICD_VENDORS"] = f"{scratch}/"
            env.pop(LIST_VARIABLE, None)
        return call(function, argument, env=env, patience=patience)


def fix_for(outcome: Outcome[Reply], fix: Remedy) -> Steps:
    """Where the child ran out of time, first offer it more."""
    more_time = lead("if this machine is only slow,", (Set(TIMEOUT_VARIABLE, "60"),))
    return otherwise(more_time, fix) if outcome.timed_out else steps_of(fix)
