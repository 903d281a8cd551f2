"""Asking the compiler that `nvcc` would find on this host."""

import os
import re

from gpu_env.system import machine
from gpu_env.system.commands import find_program, run_program
from gpu_env.system.prefixes import is_environment
from gpu_env.toolchain.choice import Builder, Gcc

_SECONDS = 30
_NAMING_VARIABLES = ("CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN")
_LIST_MACROS = ("-x", "c++", "-E", "-dM", "-include", "cstdlib", os.devnull)


def this_builder() -> Builder:
    """nvcc compiles with `gcc` and links with `g++`. An active environment's own do not count.

    A gcc that a variable names is judged too, since builds hand it to nvcc.
    """
    folders = [f for f in os.get_exec_path() if not is_environment(os.path.dirname(f))]
    path = os.pathsep.join(folders)
    compilers = [_ask("gcc", path), _ask("g++", path)]
    for name in dict.fromkeys(filter(None, map(os.environ.get, _NAMING_VARIABLES))):
        is_ours = os.path.isabs(name) and is_environment(os.path.dirname(os.path.dirname(name)))
        if not is_ours and (gcc := _ask(name, path)).major:
            compilers.append(gcc)
    return Builder(machine.platform(), machine.glibc(), tuple(compilers))


def _ask(name: str, path: str) -> Gcc:
    if not (program := find_program(name, path)):
        return Gcc(name)
    # With this PATH, ccache's links lead to the host's compiler too.
    done = run_program([program, *_LIST_MACROS], _SECONDS, env={**os.environ, "PATH": path})
    macros = dict(re.findall(r"(?m)^#define (\w+) ([0-9]{1,9})$", done.out))
    if done.code != 0 or "__GNUC__" not in macros or "__clang__" in macros:
        return Gcc(name, program)
    minor = macros.get("__GLIBC_MINOR__")
    return Gcc(name, program, int(macros["__GNUC__"]), minor and f"2.{minor}")
