"""Importing each extension of PyTorch, since no metadata says which PyTorch it loads with."""

import os

from gpu_env.host.driver import driver_timeout
from gpu_env.model.finding import Finding
from gpu_env.model.program import Program
from gpu_env.programs.packages.table import TORCH_LIBRARY
from gpu_env.programs.python import package_of
from gpu_env.system.commands import run_program

_PATIENCE = 18
_MARK = "gpu-env imported"
_LONGEST = 300
_CODE = f"""
import importlib, sys, torch
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
        print("\\n{_MARK}", name, flush=True)
    except BaseException as error:
        cause = error.__cause__ or error
        print("\\n{_MARK}", name, type(cause).__name__ + ":", *str(cause).split(), flush=True)
"""
_OF_THE_BUILD = ("undefined symbol", "CUDA version", "CUDA major", "torchvision::nms")


def import_findings(python: str, program: Program) -> dict[str, Finding]:
    """By top-level module. Only one that does not go with this PyTorch fails."""
    users = (
        package_of(load.root, program.site_dirs)
        for load in program.loads
        if any(
            link.requester == load.root and TORCH_LIBRARY.fullmatch(link.name)
            for link in load.links
        )
    )
    names = sorted({name.partition(".")[0] for name in users if name} - {"torch", "functorch"})
    if not names or not any(framework.name == "torch" for framework in program.frameworks):
        return {}
    done = run_program([python, "-c", _CODE, *names], _PATIENCE * driver_timeout(), cwd=os.sep)
    lines = (line.split(" ", 3)[2:] for line in done.out.splitlines() if line.startswith(_MARK))
    errors = {name: "".join(error) for name, *error in lines}
    return {name: _finding(name, errors.get(name)) for name in names}


def _finding(name: str, error: str | None) -> Finding:
    if error is None:
        return Finding("import", "skip", f"{name} was not imported, since Python ended before it")
    if not error:
        return Finding("import", "pass", f"{name} loads with this PyTorch")
    summary = f"{name} cannot be imported: {error[:_LONGEST]}"
    if any(sign in error for sign in _OF_THE_BUILD):
        return Finding("import", "fail", summary, f"pin the release of {name} for this PyTorch")
    if "libcuda.so" in error:
        return Finding("import", "skip", f"{name} loads only where NVIDIA's driver is")
    return Finding("import", "warn", summary, "see whether it needs more than its package")
