"""Letting an extension that our gcc built load beside the host's older libstdc++.

PyTorch loads the host's copy first, so an RPATH to ours has no effect.
"""

import os
import re

from gpu_env.model.plan import Plan
from gpu_env.model.versions import major
from gpu_env.programs.loader.paths import LoaderPaths

_FILE = re.compile(r"libstdc\+\+\.so\.6\.0\.(\d+)")
_FILE_OF_GCC = {11: 29, 12: 30}


def link_variables(plan: Plan, system: LoaderPaths) -> dict[str, str]:
    """Link with the host's copy, and take only what that lacks from our static one."""
    gcc, copies = plan.wheel("gcc"), system.cache.get("libstdc++.so.6")
    if not (gcc and copies):
        return {}
    found = _FILE.fullmatch(os.path.basename(os.path.realpath(copies[0])))
    if not found or int(found[1]) >= _FILE_OF_GCC.get(major(gcc.version), 0):
        return {}
    # The host's copy may need a later glibc than the one that our gcc links with.
    host = f"-Wl,--allow-shlib-undefined,--push-state,--no-as-needed,{copies[0]},--pop-state"
    return {"LDFLAGS": f"{host} -static-libstdc++"}
