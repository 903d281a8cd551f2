"""What activation sets. `run`, the shells, the modulefiles and `link` all render this table.

`run` imports this module, so it must stay quick to import.
"""

import os

from gpu_env.model.prefix_paths import (
    ACTIVE,
    CMAKE_PROGRAMS,
    FOR_LINKER,
    NO_NVCC,
    NVCC,
    OLD,
    PKG_CONFIG,
    POCL,
    POCL_CONFIG,
    TOOLKIT,
    VENDORS,
)
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.prefix.startup._gpu_env.own import OWN, without_own
from gpu_env.system.native import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

GXX = "bin/g++"
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
STARTUP = "etc/python"
SPARE_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
"""gpu-env's own copy of that folder, for a prefix that has none."""


class Assignment:
    def __init__(
        self,
        variable: str,
        template: str,
        needs: str,
        separator: str = "",
        holder: str = ACTIVE,
        default: str = "",
        unless: str = "",
    ) -> None:
        self.variable = variable
        self.template = template
        """The value, with `{}` for the prefix."""
        self.needs = needs
        """The path that the prefix must hold: a variable that points at nothing does harm."""
        self.separator = separator
        """Set for a list, which gains the value at its front. Any other variable is replaced."""
        self.holder = holder
        """The variable that holds what `{}` stands for."""
        self.default = default
        """A plain word, set only where the user has set none. Its holder shows that it is ours."""
        self.unless = unless
        """A path that the prefix must lack, if any."""

    def applies(self, holds: "Callable[[str], bool]") -> bool:
        """`holds` says whether the prefix has a path."""
        return holds(self.needs) and not (self.unless and holds(self.unless))

    def value(self, prefix: str) -> str:
        return self.template.format(prefix)

    @property
    def around(self) -> tuple[str, str]:
        """The text before and after the prefix."""
        before, _, after = self.template.partition("{}")
        return before, after


_ON_LINUX = (
    Assignment("GPU_ENV", "{}", "."),
    Assignment("CUDA_HOME", "{}", TOOLKIT),
    Assignment("CUDA_PATH", "{}", TOOLKIT),
    Assignment("CUDAToolkit_ROOT", "{}", TOOLKIT),
    Assignment("CUDA_ROOT", "{}", LIBDEVICE),
    Assignment("CUDACXX", "{}/" + NVCC, NVCC),
    Assignment("CC", "{}/bin/gcc", GXX),
    Assignment("CXX", "{}/" + GXX, GXX),
    Assignment("CUDAHOSTCXX", "{}/" + GXX, GXX),
    Assignment("NVCC_CCBIN", "{}/" + GXX, GXX),
    # The OpenCL loader of CUDA toolkits finds nothing without the last slash.
    Assignment("OCL_ICD_VENDORS", "{}/" + VENDORS + "/", VENDORS),
    # Loaders add this list to that folder, which already holds its drivers; so it names no file.
    Assignment("OCL_ICD_FILENAMES", "{}/etc/OpenCL/none", VENDORS),
    # PoCL was built to look for these in conda's prefix. Only the folder of `clang` must exist.
    Assignment("POCL_PATH_CLANG", "{}/" + POCL + "/bin/clang", POCL_CONFIG),
    Assignment("POCL_PATH_LLVM_SPIRV", "{}/" + POCL + "/bin/llvm-spirv-19", POCL_CONFIG),
    Assignment("PATH", "{}/bin", "bin", ":"),
    Assignment("PATH", "{}/" + NO_NVCC, NO_NVCC, ":"),
    Assignment("LD_LIBRARY_PATH", "{}/lib", "lib", ":"),
    Assignment("LIBRARY_PATH", "{}/lib", "lib", ":", unless=FOR_LINKER),
    Assignment("LIBRARY_PATH", "{}/" + FOR_LINKER, FOR_LINKER, ":"),
    Assignment("LIBRARY_PATH", "{}/lib/stubs", "lib/stubs", ":"),
    # The RPATH of what is linked with no other, in the stead of NVIDIA's entry in ld.so.conf.
    Assignment("LD_RUN_PATH", "{}/lib", "lib/stubs/libcuda.so", ":"),
    Assignment("PKG_CONFIG_PATH", "{}/" + PKG_CONFIG, PKG_CONFIG, ":"),
    Assignment("CPATH", "{}/include", "include", ":"),
    Assignment("CMAKE_PROGRAM_PATH", "{}/" + CMAKE_PROGRAMS, CMAKE_PROGRAMS, ":"),
    Assignment("PYTHONPATH", "{}/" + STARTUP, STARTUP, ":"),
    Assignment("XLA_FLAGS", '--xla_gpu_cuda_data_dir="{}"', LIBDEVICE, " "),
)
# Windows ignores the case of a name, and Python writes each in capitals.
_ON_WINDOWS = (
    Assignment("GPU_ENV", "{}", "."),
    Assignment("CUDA_HOME", "{}", TOOLKIT),
    Assignment("CUDA_PATH", "{}", TOOLKIT),
    Assignment("CUDATOOLKIT_ROOT", "{}", TOOLKIT),
    Assignment("PATH", r"{}\nvvm\bin", "nvvm/bin", ";"),
    Assignment("PATH", r"{}\bin\x64", "bin/x64", ";"),
    Assignment("PATH", r"{}\bin", "bin", ";"),
    Assignment("PYTHONPATH", r"{}\etc\python", STARTUP, ";"),
)
ASSIGNMENTS = {LINUX: _ON_LINUX, WINDOWS: _ON_WINDOWS}[SYSTEM]
COMPAT = Assignment("LD_LIBRARY_PATH", "{}/compat/lib", "compat/lib", ":")
"""Set only on a node that chooses the forward-compatibility driver."""
UNDONE = (*ASSIGNMENTS, COMPAT)
SPARE = Assignment("PYTHONPATH", "{}", ".", ":", holder="GPU_ENV_STARTUP")
OWN_FIRST = Assignment("LD_LIBRARY_PATH", "{}", ".", ":", holder=OWN)
"""The folders of a program's own libraries, which go before the prefix."""
POCL_METHOD = Assignment(
    "POCL_WORK_GROUP_METHOD", "{}", POCL_CONFIG, holder="GPU_ENV_POCL_METHOD", default="cbs"
)
"""PoCL 7.1's own method aborts on some kernels that have a barrier in a loop."""
DEFAULTS = (POCL_METHOD,)


def left(environ: "Mapping[str, str]") -> dict[str, str]:
    """`environ` with nothing left of the active environment."""
    result = without_own(environ)
    for assignment in (SPARE, *DEFAULTS):
        if held := result.pop(assignment.holder, None):
            _undo(assignment, held, result)
    if earlier := result.pop(ACTIVE, None):
        _leave(earlier, result)
    return result


def enter(
    prefix: str, assignments: list[Assignment], environ: "Mapping[str, str]"
) -> dict[str, str]:
    """`environ` with these settings applied, and nothing left of an earlier environment."""
    result = left(environ)
    # GPU_ENV names what a module or a link set, such as the login node's choice in a job.
    if os.path.isabs(earlier := result.get("GPU_ENV", "")):
        _leave(earlier, result)
        result["GPU_ENV"] = earlier  # For `gpu_env_deactivate` to put back.
    result[ACTIVE] = prefix
    for assignment in assignments:
        if not assignment.default:
            _set(assignment, prefix, result)
        elif not result.get(assignment.variable):
            result[assignment.holder] = assignment.default
            _set(assignment, assignment.default, result)
    if spare := spare_startup(prefix):
        result[SPARE.holder] = spare
        _set(SPARE, spare, result)
    return result


def spare_startup(prefix: str) -> str | None:
    """The folder for PYTHONPATH, where a prefix holds CUDA and has no such folder itself."""
    is_lacking = os.path.exists(f"{prefix}/{TOOLKIT}") and not os.path.isdir(f"{prefix}/{STARTUP}")
    return SPARE_STARTUP if is_lacking else None


def _set(assignment: Assignment, held: str, environ: dict[str, str]) -> None:
    name, value = assignment.variable, assignment.value(held)
    if assignment.separator and environ.get(name):
        value += assignment.separator + environ[name]
    elif name in environ:
        environ[OLD + name] = environ[name]
    environ[name] = value


def _leave(prefix: str, environ: dict[str, str]) -> None:
    """Take out only what we put in, so that whatever the user has changed since then stays."""
    for assignment in UNDONE:
        _undo(assignment, prefix, environ)
    # Only now, since a list may have gained several values.
    for assignment in UNDONE:
        environ.pop(OLD + assignment.variable, None)


def _undo(assignment: Assignment, held: str, environ: dict[str, str]) -> None:
    name, value, gap = assignment.variable, assignment.value(held), assignment.separator
    if environ.get(name) == value:
        del environ[name]
        if OLD + name in environ:
            environ[name] = environ.pop(OLD + name)
    elif gap and name in environ:
        environ[name] = f"{gap}{environ[name]}{gap}".replace(gap + value + gap, gap, 1)[1:-1]


def assignments_of(prefix: str) -> list[Assignment]:
    """The settings that this prefix can serve."""
    every = (*ASSIGNMENTS, *DEFAULTS)
    return [row for row in every if row.applies(lambda path: os.path.exists(f"{prefix}/{path}"))]


def activated(
    prefix: str, environ: "Mapping[str, str]", warn: "Callable[[str], object] | None" = None
) -> dict[str, str]:
    """All of `environ`, as it is inside the prefix on this node."""
    prefix = places.contents(prefix)
    # Without PATH, programs search a default one, which our `bin` alone would switch off.
    result = enter(prefix, assignments_of(prefix), {"PATH": os.defpath, **environ})
    if not os.path.isdir(COMPAT.value(prefix)):
        return result
    from gpu_env.compat.choice import USED, choose_driver, with_compat, without_compat

    choice = choose_driver(prefix, result)
    if warn and choice.warning:
        warn(choice.warning)
    return with_compat(prefix, result) if choice.state == USED else without_compat(result)
