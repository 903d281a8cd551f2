"""What activation sets. `run`, the shells, the modulefiles and `link` all render this table.

`run` imports this module, so it must stay quick to import.
"""

import os

from gpu_env.model.prefix_paths import (
    ACTIVE,
    CMAKE_PROGRAMS,
    NO_NVCC,
    NVCC,
    OLD,
    POCL,
    POCL_CONFIG,
    TOOLKIT,
    VENDORS,
)
from gpu_env.prefix.startup._gpu_env.own import OWN, without_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

GXX = "bin/g++"
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
STARTUP = "etc/python"
SPARE_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
"""gpu-env's own copy of that folder, for a prefix that has none."""


class Setting:
    def __init__(
        self,
        variable: str,
        template: str,
        needs: str,
        separator: str = "",
        holder: str = ACTIVE,
        default: str = "",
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

    def value(self, prefix: str) -> str:
        return self.template.format(prefix)

    @property
    def around(self) -> tuple[str, str]:
        """The text before and after the prefix."""
        before, _, after = self.template.partition("{}")
        return before, after


SETTINGS = (
    Setting("GPU_ENV", "{}", "."),
    Setting("CUDA_HOME", "{}", TOOLKIT),
    Setting("CUDA_PATH", "{}", TOOLKIT),
    Setting("CUDAToolkit_ROOT", "{}", TOOLKIT),
    Setting("CUDA_ROOT", "{}", LIBDEVICE),
    Setting("CUDACXX", "{}/" + NVCC, NVCC),
    Setting("CC", "{}/bin/gcc", GXX),
    Setting("CXX", "{}/" + GXX, GXX),
    Setting("CUDAHOSTCXX", "{}/" + GXX, GXX),
    Setting("NVCC_CCBIN", "{}/" + GXX, GXX),
    # The OpenCL loader of CUDA toolkits finds nothing without the last slash.
    Setting("OCL_ICD_VENDORS", "{}/" + VENDORS + "/", VENDORS),
    # Loaders add this list to that folder, which already holds its drivers; so it names no file.
    Setting("OCL_ICD_FILENAMES", "{}/etc/OpenCL/none", VENDORS),
    # PoCL was built to look for these in conda's prefix. Only the folder of `clang` must exist.
    Setting("POCL_PATH_CLANG", "{}/" + POCL + "/bin/clang", POCL_CONFIG),
    Setting("POCL_PATH_LLVM_SPIRV", "{}/" + POCL + "/bin/llvm-spirv-19", POCL_CONFIG),
    Setting("PATH", "{}/bin", "bin", ":"),
    Setting("PATH", "{}/" + NO_NVCC, NO_NVCC, ":"),
    Setting("LD_LIBRARY_PATH", "{}/lib", "lib", ":"),
    Setting("LIBRARY_PATH", "{}/lib", "lib", ":"),
    Setting("LIBRARY_PATH", "{}/lib/stubs", "lib/stubs", ":"),
    Setting("CPATH", "{}/include", "include", ":"),
    Setting("CMAKE_PROGRAM_PATH", "{}/" + CMAKE_PROGRAMS, CMAKE_PROGRAMS, ":"),
    Setting("PYTHONPATH", "{}/" + STARTUP, STARTUP, ":"),
    Setting("XLA_FLAGS", '--xla_gpu_cuda_data_dir="{}"', LIBDEVICE, " "),
)
COMPAT = Setting("LD_LIBRARY_PATH", "{}/compat/lib", "compat/lib", ":")
"""Set only on a node that chooses the forward-compatibility driver."""
UNDONE = (*SETTINGS, COMPAT)
SPARE = Setting("PYTHONPATH", "{}", ".", ":", holder="GPU_ENV_STARTUP")
OWN_FIRST = Setting("LD_LIBRARY_PATH", "{}", ".", ":", holder=OWN)
"""The folders of a program's own libraries, which go before the prefix."""
POCL_METHOD = Setting(
    "POCL_WORK_GROUP_METHOD", "{}", POCL_CONFIG, holder="GPU_ENV_POCL_METHOD", default="cbs"
)
"""PoCL 7.1's own method aborts on some kernels that have a barrier in a loop."""
DEFAULTS = (POCL_METHOD,)


def enter(prefix: str, settings: list[Setting], environ: "Mapping[str, str]") -> dict[str, str]:
    """`environ` with these settings applied, and nothing left of an earlier environment."""
    result = without_own(environ)
    for setting in (SPARE, *DEFAULTS):
        if held := result.pop(setting.holder, None):
            _undo(setting, held, result)
    if earlier := result.get(ACTIVE):
        _leave(earlier, result)
    # GPU_ENV names what a module or a link set, such as the login node's choice in a job.
    if (earlier := result.get("GPU_ENV", "")).startswith("/"):
        _leave(earlier, result)
        result["GPU_ENV"] = earlier  # For `gpu_env_deactivate` to put back.
    result[ACTIVE] = prefix
    for setting in settings:
        if not setting.default:
            _set(setting, prefix, result)
        elif not result.get(setting.variable):
            result[setting.holder] = setting.default
            _set(setting, setting.default, result)
    if spare := spare_startup(prefix):
        result[SPARE.holder] = spare
        _set(SPARE, spare, result)
    return result


def spare_startup(prefix: str) -> str | None:
    """The folder for PYTHONPATH, where a prefix holds CUDA and has no such folder itself."""
    is_lacking = os.path.exists(f"{prefix}/{TOOLKIT}") and not os.path.isdir(f"{prefix}/{STARTUP}")
    return SPARE_STARTUP if is_lacking else None


def _set(setting: Setting, held: str, environ: dict[str, str]) -> None:
    name, value = setting.variable, setting.value(held)
    if setting.separator and environ.get(name):
        value += setting.separator + environ[name]
    elif name in environ:
        environ[OLD + name] = environ[name]
    environ[name] = value


def _leave(prefix: str, environ: dict[str, str]) -> None:
    """Take out only what we put in, so that whatever the user has changed since then stays."""
    for setting in UNDONE:
        _undo(setting, prefix, environ)
    # Only now, since a list may have gained several values.
    for setting in UNDONE:
        environ.pop(OLD + setting.variable, None)


def _undo(setting: Setting, held: str, environ: dict[str, str]) -> None:
    name, value, gap = setting.variable, setting.value(held), setting.separator
    if environ.get(name) == value:
        del environ[name]
        if OLD + name in environ:
            environ[name] = environ.pop(OLD + name)
    elif gap and name in environ:
        environ[name] = f"{gap}{environ[name]}{gap}".replace(gap + value + gap, gap, 1)[1:-1]


def settings_of(prefix: str) -> list[Setting]:
    """The settings that this prefix can serve."""
    every = (*SETTINGS, *DEFAULTS)
    return [setting for setting in every if os.path.exists(f"{prefix}/{setting.needs}")]


def activated(
    prefix: str, environ: "Mapping[str, str]", warn: "Callable[[str], object] | None" = None
) -> dict[str, str]:
    """All of `environ`, as it is inside the prefix on this node."""
    # Without PATH, programs search a default one, which our `bin` alone would switch off.
    result = enter(prefix, settings_of(prefix), {"PATH": os.defpath, **environ})
    if not os.path.isdir(COMPAT.value(prefix)):
        return result
    from gpu_env.compat.choice import USED, choose_driver, with_compat, without_compat

    choice = choose_driver(prefix, result)
    if warn and choice.warning:
        warn(choice.warning)
    return with_compat(prefix, result) if choice.state == USED else without_compat(result)
