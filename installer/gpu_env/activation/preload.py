"""Making this process, which has already started, use a prefix."""

import os
import sys
import warnings

from gpu_env.compat.choice import has_compat, use_in_this_process
from gpu_env.model.wording import listed
from gpu_env.prefix.startup._gpu_env.libraries import Libraries, is_loaded
from gpu_env.prefix.startup._gpu_env.own import library_folders, own_first
from gpu_env.prefix.startup._gpu_env.start import set_environ
from gpu_env.prefix.variables import activated


def preload(prefix: str) -> list[str]:
    """Set the prefix's variables, and load the libraries that Python lacks. Returns their paths.

    Warns of each library that will not load, or whose name another copy has already taken.
    """
    if has_compat(prefix) and (warning := use_in_this_process(prefix)):
        warnings.warn(warning, stacklevel=3)
    set_environ(own_first(activated(prefix, os.environ), library_folders(map(str, sys.path))))

    libraries = Libraries(prefix)
    names = libraries.fill()
    libraries.watch()
    absent = [name for name in names if not is_loaded(f"{libraries.folder}/{name}")]
    if taken := [name for name in absent if is_loaded(name)]:
        warnings.warn(
            f"this process had already loaded another {listed(taken)}, which stays in use; "
            "restart it, and activate before importing any GPU package",
            stacklevel=3,
        )
    if broken := [name for name in absent if name not in taken]:
        warnings.warn(f"cannot load {listed(broken)}; run `gpu-env smoke`", stacklevel=3)
    return [f"{libraries.folder}/{name}" for name in names if name not in absent]
