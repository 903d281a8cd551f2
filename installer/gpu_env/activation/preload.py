"""Making this process, which has already started, use a prefix."""

import os
import sys
import warnings

from gpu_env.compat.choice import has_compat, use_in_this_process
from gpu_env.model.systems import LINUX, SYSTEM, WINDOWS
from gpu_env.model.wording import listed
from gpu_env.prefix.startup._gpu_env.dlls import use_dlls
from gpu_env.prefix.startup._gpu_env.own import library_folders, own_first
from gpu_env.prefix.startup._gpu_env.start import set_environ
from gpu_env.prefix.variables import activated
from gpu_env.system.native import places


def preload(prefix: str) -> list[str]:
    """Set the prefix's variables, and give Python the libraries that it lacks. Returns those."""
    return {LINUX: _load_libraries, WINDOWS: _add_folders}[SYSTEM](places.contents(prefix))


def _add_folders(root: str) -> list[str]:
    set_environ(activated(root, os.environ))
    return use_dlls(root)


def _load_libraries(prefix: str) -> list[str]:
    """Warns of each library that will not load, or whose name another copy has already taken."""
    from gpu_env.prefix.startup._gpu_env.libraries import Libraries, is_loaded

    if has_compat(prefix) and (warning := use_in_this_process(prefix)):
        warnings.warn(warning, stacklevel=4)
    set_environ(own_first(activated(prefix, os.environ), library_folders(map(str, sys.path))))

    libraries = Libraries(prefix)
    names = libraries.fill()
    libraries.watch()
    absent = [name for name in names if not is_loaded(f"{libraries.folder}/{name}")]
    if taken := [name for name in absent if is_loaded(name)]:
        warnings.warn(
            f"this process had already loaded another {listed(taken)}, which stays in use; "
            "restart it, and activate before importing any GPU package",
            stacklevel=4,
        )
    if broken := [name for name in absent if name not in taken]:
        warnings.warn(f"cannot load {listed(broken)}; run `gpu-env smoke`", stacklevel=4)
    return [f"{libraries.folder}/{name}" for name in names if name not in absent]
